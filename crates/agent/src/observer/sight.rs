//! Says what the agent cannot see, and why.

use berth_api::Module;

pub(super) const NOT_ENABLED: &str =
    "the agent has no right to watch syscalls; turn on the chart value denials.enabled";
const OLD_KERNEL: &str = "the BPF probe needs Linux 5.17 for that";
const LOGGING_OFF: &str = "the kernel writes no audit record of them; add log to the sysctl kernel.seccomp.actions_logged";

/// The state of the sources that are needed.
#[derive(Debug, Default)]
pub(super) struct Sight {
    /// Whether the probe counts the calls that are logged, and with denials those that kill.
    pub probe_sees_logged: bool,
    /// Why the probe does not run at all.
    pub probe_error: Option<String>,
    /// Why no audit records arrive.
    pub records_error: Option<String>,
    /// Whether the node is set to write no record of `SCMP_ACT_LOG`.
    pub is_logging_off: bool,
}

impl Sight {
    /// Why calls under `SCMP_ACT_LOG` are not seen, if they are not.
    pub fn why_logged_calls_are_unseen(&self) -> Option<String> {
        if self.probe_sees_logged {
            return None;
        }
        let probe = self.probe_error.as_deref().unwrap_or(OLD_KERNEL);
        match &self.records_error {
            Some(records) => Some(format!("{probe}, and {records}")),
            None => self.is_logging_off.then(|| LOGGING_OFF.into()),
        }
    }

    /// Which denials go unreported on a node that has these modules.
    pub fn unseen_denials(&self, modules: &[Module]) -> Option<String> {
        let mut sentences = self.unseen_of_seccomp();
        if let Some(error) = &self.records_error {
            for module in modules.iter().filter(|module| **module != Module::Seccomp) {
                let module = module.word();
                sentences.push(format!("{module} denials are not reported, so read them in the machine's own audit log: {error}"));
            }
        }
        (!sentences.is_empty()).then(|| sentences.join("; "))
    }

    fn unseen_of_seccomp(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        match (&self.probe_error, &self.records_error) {
            (Some(probe), Some(records)) => {
                return vec![format!("no seccomp denials are reported: {probe}, and {records}")];
            }
            (Some(probe), None) => sentences.push(format!(
                "denials by SCMP_ACT_ERRNO and SCMP_ACT_TRAP are reported only for profiles with the flag \
                 SECCOMP_FILTER_FLAG_LOG: {probe}"
            )),
            (None, _) => {}
        }
        if let Some(why) = self.why_logged_calls_are_unseen() {
            let actions = if self.records_error.is_some() {
                "SCMP_ACT_LOG and SCMP_ACT_KILL"
            } else {
                "SCMP_ACT_LOG"
            };
            sentences.push(format!("calls under {actions} are not reported: {why}"));
        }
        sentences
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECCOMP: &[Module] = &[Module::Seccomp];

    fn sight(probe_sees_logged: bool, probe: Option<&str>, records: Option<&str>) -> Sight {
        Sight {
            probe_sees_logged,
            probe_error: probe.map(Into::into),
            records_error: records.map(Into::into),
            is_logging_off: false,
        }
    }

    #[test]
    fn the_probe_alone_sees_all_of_seccomp_and_nothing_of_apparmor() {
        let sight = sight(true, None, Some("no records"));
        assert_eq!(sight.unseen_denials(SECCOMP), None);
        assert_eq!(sight.why_logged_calls_are_unseen(), None);
        assert_eq!(
            sight
                .unseen_denials(&[Module::Seccomp, Module::AppArmor])
                .unwrap(),
            "apparmor denials are not reported, so read them in the machine's own audit log: no records"
        );
    }

    #[test]
    fn records_alone_serve_an_audit_and_miss_refusals() {
        let mut sight = sight(false, Some("no probe"), None);
        assert_eq!(sight.why_logged_calls_are_unseen(), None);
        let unseen = sight.unseen_denials(SECCOMP).unwrap();
        assert!(unseen.contains("SCMP_ACT_ERRNO") && unseen.ends_with("no probe"));

        sight.is_logging_off = true;
        assert_eq!(sight.why_logged_calls_are_unseen().unwrap(), LOGGING_OFF);
    }

    #[test]
    fn without_records_an_old_kernel_shows_only_refusals_and_no_probe_nothing() {
        assert_eq!(sight(false, None, None).unseen_denials(SECCOMP), None);
        let unseen = |probe| sight(false, probe, Some("no records")).unseen_denials(SECCOMP);
        assert_eq!(
            unseen(None).unwrap(),
            format!(
                "calls under SCMP_ACT_LOG and SCMP_ACT_KILL are not reported: {OLD_KERNEL}, and no records"
            )
        );
        assert_eq!(
            unseen(Some("no probe")).unwrap(),
            "no seccomp denials are reported: no probe, and no records"
        );
    }
}
