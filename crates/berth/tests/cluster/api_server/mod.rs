//! Tests that need only an API server. Each has its own, with the controller as processes beside it.

mod admission;
mod agent;
mod artifacts;
mod bindings;
mod certificates;
mod commands;
mod containment;
mod history;
mod hung_webhook;
mod injectors;
mod lagging;
mod lint;
mod memory;
mod own_health;
mod policies;
mod prerequisites;
mod profiles;
mod readers;
mod results;
mod rights;
mod shutdown;
mod sidecars;
mod simulated_api;
mod taints;
mod tenants;
