# Prometheus rules. docs/operations.md says what to do about each alert.
groups:
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: absent(berth_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Berth controller leads.
          description: Held pods are not released and closed nodes are not opened. Check the Deployment berth-controller.
      - alert: BerthPodsHeld
        expr: max by (namespace) (berth_pod_longest_hold_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited for a profile for over five minutes.
          description: Find the pods that are SchedulingGated. Their Events say what they wait for.
      - alert: BerthNodesClosed
        expr: max by (namespace) (berth_nodes{state="lagging"}) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Nodes are closed because they lack a profile.
          description: The NodeClosed Event on each node names the profiles. Check the Berth agent there.
      - alert: BerthNodesNotJoining
        expr: max by (namespace) (berth_nodes{state="joining"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For half an hour some new node has always been closed.
          description: Check that the Berth agent starts on new nodes.
      - alert: BerthNodesWaiting
        expr: max by (namespace) (berth_nodes{state="waiting"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For half an hour some node has always waited for a Prerequisite.
          description: The status of each Prerequisite names the nodes and what they lack.
      - alert: BerthPodsMissed
        expr: sum by (namespace) (berth_pods_missed) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pods run without what a rule gives.
          description: Their MissedMutation and RepairBlocked Events say why Berth has not replaced them.
      - alert: BerthNodesUnguarded
        expr: max by (namespace) (berth_nodes{state="expired"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Nodes that lack a profile were opened by the maximum hold.
          description: Pods there may fail to start, or start under an earlier version. Repair the agent or cordon the node.
      - alert: BerthProfilesDegraded
        expr: max by (namespace) (berth_profiles_degraded) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Profiles are missing from some nodes.
          description: The Degraded condition of each profile names the nodes and their errors.
      - alert: BerthProfilesFailing
        expr: max by (namespace) (berth_profiles{phase="Error"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Profiles cannot be installed.
          description: The Ready condition of each profile names the field and the fix.
      - alert: BerthProfileStuckTerminating
        expr: max by (namespace) (berth_profile_longest_termination_seconds) > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A profile was deleted over an hour ago and is still there.
          description: Its Ready condition names the pods or profiles that hold it.
      - alert: BerthCertificateOld
        # Berth and cert-manager both renew after two thirds.
        expr: >-
          max by (namespace) ((time() - berth_certificate_issued_timestamp_seconds)
          / ((berth_certificate_expiry_timestamp_seconds - berth_certificate_issued_timestamp_seconds) > 0)) > 0.85
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The webhook's certificate has used over 85% of its life.
          description: Once it expires, pods that name a profile are refused. Read the controller's log, or renew the supplied Secret.
