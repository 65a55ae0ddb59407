//! Commands, their flags, and the words and variables that those take, as `-h` lists them.

use regex_lite::Regex;

use crate::{Build, Offer};

pub fn flags(build: &Build) -> Offer {
    let mut offer = Offer::new();
    add_command(&mut offer, build, "");
    offer
}

fn add_command(offer: &mut Offer, build: &Build, words: &str) {
    let command = format!("berth{words}");
    let help = String::from_utf8(build.berth(&format!("{words} -h")).stdout).unwrap();
    let entry = Regex::new(r"^ {2,6}(?:(-\w), )?(--[\w-]+|[<\[][A-Z/_]+[>\]])").unwrap();
    let choices = Regex::new(r"\[possible values: ([^\]]+)\]").unwrap();
    let variable = Regex::new(r"\[env: (\w+)=").unwrap();
    // A long description is on the line below its flag.
    let mut current = String::new();
    for line in help.lines() {
        if let Some(found) = entry.captures(line) {
            current = format!("{command} {}", &found[2]);
            offer.insert(current.clone());
            if let Some(short) = found.get(1) {
                offer.insert(format!("{current} is also {}", short.as_str()));
            }
        }
        if let Some(found) = choices.captures(line) {
            offer.extend(
                found[1]
                    .split(", ")
                    .map(|choice| format!("{current} = {choice}")),
            );
        }
        if let Some(found) = variable.captures(line) {
            offer.insert(format!("{current} is also ${}", &found[1]));
        }
    }
    let from_heading = help.lines().skip_while(|line| *line != "Commands:");
    for line in from_heading.skip(1).take_while(|line| !line.is_empty()) {
        let name = line.split_whitespace().next().unwrap();
        if name != "help" {
            add_command(offer, build, &format!("{words} {name}"));
        }
    }
}
