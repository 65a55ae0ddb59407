//! Berth's own SELinux templates, for nodes that lack udica's.

/// One module of templates.
pub(super) struct Template {
    /// The module of udica's that has the same blocks.
    pub theirs: &'static str,
    /// No profile can have an underscore in its name.
    pub ours: &'static str,
    pub content: &'static str,
}

/// They are loaded with the first profile.
pub(super) static ALWAYS: [Template; 2] = [
    Template {
        theirs: "base_container",
        ours: "berth_container",
        content: include_str!("container.cil"),
    },
    Template {
        theirs: "net_container",
        ours: "berth_net_container",
        content: include_str!("net_container.cil"),
    },
];

/// Each is loaded with the first profile that inherits from it. A node may have a block of such a name in a module of
/// its own, and with two of them no module loads.
pub(super) static ON_DEMAND: [Template; 8] = [
    Template {
        theirs: "net_container",
        ours: "berth_restricted_net_container",
        content: include_str!("templates/restricted_net_container.cil"),
    },
    Template {
        theirs: "config_container",
        ours: "berth_config_container",
        content: include_str!("templates/config_container.cil"),
    },
    Template {
        theirs: "home_container",
        ours: "berth_home_container",
        content: include_str!("templates/home_container.cil"),
    },
    Template {
        theirs: "log_container",
        ours: "berth_log_container",
        content: include_str!("templates/log_container.cil"),
    },
    Template {
        theirs: "tmp_container",
        ours: "berth_tmp_container",
        content: include_str!("templates/tmp_container.cil"),
    },
    Template {
        theirs: "tty_container",
        ours: "berth_tty_container",
        content: include_str!("templates/tty_container.cil"),
    },
    Template {
        theirs: "virt_container",
        ours: "berth_virt_container",
        content: include_str!("templates/virt_container.cil"),
    },
    Template {
        theirs: "x_container",
        ours: "berth_x_container",
        content: include_str!("templates/x_container.cil"),
    },
];

impl Template {
    fn blocks(&self) -> impl Iterator<Item = &'static str> {
        let lines = self.content.lines();
        lines.filter_map(|line| line.strip_prefix("(block "))
    }

    /// Whether `semodule` complains that another module has one of these blocks.
    pub fn clashes_in(&self, complaint: &str) -> bool {
        let mut lines = complaint.lines();
        lines.any(|line| {
            let block = line.split_once("Re-declaration of block ");
            block.is_some_and(|(_, block)| self.blocks().any(|own| own == block.trim()))
        })
    }
}

/// Those of [`ON_DEMAND`] that these modules inherit from.
pub(super) fn needed_by<'a>(modules: impl Iterator<Item = &'a str>) -> Vec<&'static Template> {
    let inherited = modules.flat_map(berth_profile::selinux::inherited_templates);
    let inherited: Vec<&str> = inherited.collect();
    let is_needed = |template: &&Template| template.blocks().any(|one| inherited.contains(&one));
    ON_DEMAND.iter().filter(is_needed).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_template_that_lint_knows_is_here() {
        let blocks = ALWAYS.iter().chain(&ON_DEMAND).flat_map(Template::blocks);
        let known = BTreeSet::from(berth_profile::selinux::TEMPLATES);
        assert_eq!(blocks.collect::<BTreeSet<_>>(), known);
    }

    #[test]
    fn a_template_comes_only_with_a_profile_that_inherits_it() {
        let modules = [
            "(block a (blockinherit container) (blockinherit log_rw_container))",
            "(block nginx_container (blockinherit container) (blockinherit net_container))",
        ];
        let [logs] = needed_by(modules.into_iter())[..] else {
            panic!("one module is needed");
        };
        assert_eq!(logs.ours, "berth_log_container");
        assert!(logs.clashes_in("Re-declaration of block log_container\nBad block declaration"));
        assert!(!logs.clashes_in("Re-declaration of block log_container_2"));
    }
}
