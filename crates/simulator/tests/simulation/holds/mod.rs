//! No prerequisite locks the cluster: every hold ends or is reported, and the controller keeps a place.

mod scenarios;
mod seeds;
mod world;
