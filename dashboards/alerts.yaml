# Prometheus alerts for accelwatch. docs/reference/monitoring.md lists them, and says where the runbook links lead.
# Only AccelwatchAgentDown and AccelwatchAgentsAbsent depend on the scrape job's name.
#
# One cause is one alert. Its query gives one of the cause's nodes as the example that the text names.
# A label that a rule sets to "" is left out of the alert, which so stays the same when the example changes.
groups:
  - name: accelwatch-nodes
    rules:
      # An agent of release 0.1.0 has only the second series.
      - record: accelwatch:finding
        expr: |-
          accelwatch_cause_info
          or on (job, instance)
          label_replace(accelwatch_finding{blame="node", severity!="info"}, "cause", "$1", "code", "(.*)")

      # 3: the node is broken and still takes jobs. 1: someone is seeing to it. 2: the rest, which can wait.
      - record: accelwatch:finding_urgency
        expr: |-
          3 * (
            accelwatch:finding{severity="critical", state=~"waiting|in_service|no_scheduler|unknown|"}
            unless on (job, instance) (
              accelwatch:finding{state=~"unknown|"} and on (job, instance)
              (accelwatch_kubernetes_node_out == 1 or accelwatch_slurm_state{state=~"drained|foreign_reason"} == 1)
            )
          )
          or 1 * accelwatch:finding{state=~"in_repair|held"}
          or 2 * accelwatch:finding

      - record: accelwatch:node_cause
        expr: |-
          label_replace(accelwatch:finding_urgency == 3, "urgency", "critical", "", "")
          or label_replace(accelwatch:finding_urgency == 1, "urgency", "info", "", "")
          or label_replace(
            label_replace(accelwatch:finding_urgency{severity="critical", state="needs_person"}, "left_to", "person", "", "")
            or ignoring (left_to) accelwatch:finding_urgency == 2,
            "urgency", "warning", "", ""
          )

      # How many nodes have each cause, with the labels of the most urgent one.
      - record: accelwatch:cause
        expr: |-
          count by (job, cluster, cause, code, severity, left_to) (
            count by (job, cluster, cause, code, severity, left_to, instance) (accelwatch:node_cause)
          )
          * on (job, cluster, cause, code, severity, left_to)
          group_left (instance, vendor, pci, meaning, held_by, remedy, state, scheduler, node, urgency)
          topk by (job, cluster, cause, code, severity, left_to) (1, accelwatch:node_cause) ^ 0

      - alert: AccelwatchDriverLibraryMismatch
        expr: accelwatch:cause{code="DriverLibraryMismatch", severity="critical", left_to=""}
        labels: &one_cause
          severity: '{{ or $labels.urgency "warning" }}'
          instance: ""
          vendor: ""
          pci: ""
          meaning: ""
          held_by: ""
          remedy: ""
          state: ""
          scheduler: ""
          node: ""
          urgency: ""
          left_to: ""
          phase: ""
          step: ""
        annotations:
          summary: The loaded driver and its libraries differ, so new jobs fail.
          description: &story |-
            {{- $nodes := $value }}{{ $state := $labels.state }}{{ $remedy := $labels.remedy }}
            {{- or $labels.cause "A fault" }}{{ with $labels.meaning }} ({{ . }}){{ end }} on
            {{- if gt $nodes 1.0 }} {{ printf "%.0f" $nodes }} nodes, such as{{ end }}
            {{- with $labels.pci }} device {{ . }} of{{ end }} {{ $labels.instance }}.
            {{- with $labels.held_by }} The device was held by {{ . }}.{{ end }}

            {{- if and (gt $nodes 1.0) (eq $labels.urgency "critical") }}
              {{- $which := printf "job=%q, cluster=%q, cause=%q, code=%q" $labels.job $labels.cluster $labels.cause $labels.code }}
              {{- range printf "count(count by (instance) (accelwatch:node_cause{%s, urgency='critical'}))" $which | query }}
                {{- " " }}Nodes that still take jobs: {{ printf "%.0f" .Value }}.
              {{- end }}
            {{- end }}

            {{- if eq $state "in_repair" }} The agent is repairing that node.
            {{- else if eq $state "held" }} A person holds that node out of service.
            {{- else if eq $state "paused" }} That node is paused, so the agent does nothing.
            {{- else if ne $labels.severity "critical" }}{{ if $labels.severity }} This takes no node out.{{ end }}
            {{- else if eq $state "waiting" }} That node waits to go out, because too many are out already: raise max_unavailable, or take it out by hand.
            {{- else if eq $state "in_service" }} That node still takes jobs, because the agent only reports or was refused: take it out by hand.
            {{- else if eq $state "no_scheduler" }} The agent there has no scheduler to take it out of: keep jobs away by hand.
            {{- else if eq $state "going_out" }} The agent is taking that node out.
            {{- else if eq $state "devices_out" }} The agent has taken that device out, and puts it back once it is fit.
            {{- else if eq $state "needs_person" }} That node is out, and the agent has no repair left to try.
            {{- else if eq $labels.urgency "critical" }} That node may still take jobs.
            {{- else }} That node is out of service, and returns once it is fit.
            {{- end }}

            {{- if eq $state "in_repair" }} Nothing is left to do.
            {{- else if eq $state "needs_person" }} To do: read what was tried, and mend it by hand.
            {{- else if eq $remedy "reload" }} To do: once its jobs have ended, reload the driver or reboot.
            {{- else if eq $remedy "reset" }} To do: once its jobs have ended, reset the device or reboot.
            {{- else if eq $remedy "reboot" }} To do: once its jobs have ended, reboot it.
            {{- else if eq $remedy "replace" }} To do: replace the device.
            {{- else if eq $remedy "restart_job" }} To do: restart the job.
            {{- else }} To do: follow the finding's fix.
            {{- end }}

            {{- if eq $labels.scheduler "kubernetes" }} More: accelwatch fleet {{ $labels.node }}
            {{- else if and (eq $labels.scheduler "slurm") (ne $state "out") }} More: run accelwatch doctor on {{ $labels.node }}
            {{- else if eq $labels.scheduler "slurm" }} More: accelwatch fleet --slurm {{ $labels.node }}
            {{- else }} Its status page says more.
            {{- end }}
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      - alert: AccelwatchDeviceFault
        expr: accelwatch:cause{code!~"DriverLibraryMismatch|PcieFatalError|PortDown|PortFlapping|AdapterMissing|AdapterFailed|TooFewPorts|ExternalLinkDown", severity="critical", left_to="", pci!=""}
        labels: *one_cause
        annotations:
          summary: "An accelerator has failed with {{ $labels.cause }}."
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      - alert: AccelwatchNetworkFault
        expr: accelwatch:cause{code=~"PortDown|PortFlapping|AdapterMissing|AdapterFailed|TooFewPorts|ExternalLinkDown", severity="critical", left_to=""}
        labels: *one_cause
        annotations:
          summary: A part of the RDMA network is lost. If many nodes have this, look at their switch.
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      - alert: AccelwatchPcieFault
        expr: accelwatch:cause{code="PcieFatalError", severity="critical", left_to=""}
        labels: *one_cause
        annotations:
          summary: The PCIe link above a device has failed.
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      # Every critical finding that the rules above leave, so that a new code needs no new rule.
      - alert: AccelwatchNodeUnhealthy
        expr: accelwatch:cause{code!~"DriverLibraryMismatch|PcieFatalError|PortDown|PortFlapping|AdapterMissing|AdapterFailed|TooFewPorts|ExternalLinkDown", severity="critical", left_to="", pci=""}
        for: 2m
        labels: *one_cause
        annotations:
          summary: A node cannot run accelerator jobs.
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      # A package upgrade passes through this state while it builds the module.
      - alert: AccelwatchNextBootBroken
        expr: accelwatch:cause{code="NextBootBroken", severity="warning"}
        for: 15m
        labels: *one_cause
        annotations:
          summary: A working node will come back broken from its next reboot. Mend its driver first.
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      - alert: AccelwatchNodeDegraded
        expr: accelwatch:cause{code!~"NextBootBroken|Paused|PlannedChange", severity="warning"}
        for: 15m
        labels: *one_cause
        annotations:
          summary: A node needs attention.
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      # It takes the place of its cause's alert.
      - alert: AccelwatchRepairNeedsPerson
        expr: |-
          accelwatch:cause{left_to="person"}
          or on (job, cluster) topk by (job, cluster) (1,
            accelwatch_repair_phase{phase="needs_person"} == 1
            unless on (job, instance) accelwatch:finding{severity="critical"}
          )
        labels: *one_cause
        annotations:
          summary: Automatic repair cannot go on without a person.
          description: *story
          runbook_url: "http://{{ $labels.instance }}/runbook/RepairNeedsPerson"

      - alert: AccelwatchRepairsStopped
        expr: |-
          count by (job, cluster) (accelwatch_repair_fleet_stopped == 1)
          * on (job, cluster) group_left (instance)
          topk by (job, cluster) (1, accelwatch_repair_fleet_stopped == 1) ^ 0
        labels:
          severity: warning
          instance: ""
        annotations:
          summary: Repairs keep failing across the fleet, so no new one starts.
          description: "Nodes that stay out and wait: {{ $value }}, such as {{ $labels.instance }}. Find out why the repairs failed; accelwatch fleet NODE says how to let them go on."
          runbook_url: "http://{{ $labels.instance }}/runbook/RepairsStopped"

      # A long burn-in is running, not waiting, and so does not fire this.
      - alert: AccelwatchSelfTestWaits
        expr: accelwatch_test_pending{stage="waiting"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A node stays out, because its self-test cannot run.
          description: "{{ $labels.instance }} waits for its {{ $labels.reason }} test. Its status page says why."
          runbook_url: "http://{{ $labels.instance }}/runbook/SelfTestPending"

      - alert: AccelwatchLongPause
        expr: accelwatch_finding{code="Paused"}
        for: 24h
        labels:
          severity: info
        annotations:
          summary: A node has been paused for a day.
          description: "{{ $labels.instance }} is neither taken out nor put back until its pause ends."
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      # A return to the vendor can take days, so a hold gets longer than a pause.
      # Held nodes get rebooted, which must not begin the week anew.
      - alert: AccelwatchLongHold
        expr: max_over_time(accelwatch_finding{code="Held"}[1h])
        for: 7d
        labels:
          severity: info
        annotations:
          summary: A node has been held for a week.
          description: "{{ $labels.instance }} takes no jobs until someone runs `accelwatch release`."
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

  - name: accelwatch-agents
    rules:
      # An agent that is down cannot serve its runbook, so these two descriptions hold the first steps.
      # One that was last seen repairing its node gets half an hour for the reboot.
      - alert: AccelwatchAgentDown
        expr: |-
          up{job="accelwatch"} == 0
          unless on (job, instance) max_over_time(accelwatch_repair_phase{phase!="needs_person"}[30m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An agent does not answer.
          description: "If {{ $labels.instance }} breaks now, it may keep taking jobs. Check that the node is up, then the agent's log, then the network to its port."
          runbook_url: "http://{{ $labels.instance }}/runbook/AgentDown"

      - alert: AccelwatchAgentsAbsent
        expr: absent(up{job="accelwatch"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus knows of no agent.
          description: No target has the job name accelwatch. Check the PodMonitor or the scrape configuration.
          runbook_url: "http://{{ $labels.instance }}/runbook/AgentsAbsent"

      # Longer than the default driver_grace, so that a booting node is quiet.
      - alert: AccelwatchAgentBlind
        expr: |-
          accelwatch_verdict{verdict="unknown"} == 1
          unless on (job, instance) accelwatch_finding{code=~"Paused|PlannedChange|Repairing"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot see its node's devices or driver.
          description: "{{ $labels.instance }} is neither taken out nor put back. Its status page says what the agent cannot see."
          runbook_url: "http://{{ $labels.instance }}/runbook/AgentBlind"

      # The age is taken at the scrape, so the scrape interval does not count. Where the verdict
      # already says that something is wrong, samples stop on purpose and another alert fires.
      - alert: AccelwatchSamplesStale
        expr: |-
          timestamp(accelwatch_last_success_timestamp_seconds) - accelwatch_last_success_timestamp_seconds
            > ignoring (source) group_left 10 * accelwatch_interval_seconds
          and on (job, instance) accelwatch_verdict{verdict=~"healthy|degraded"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A good verdict rests on old samples.
          description: "{{ $labels.instance }} last read {{ $labels.source }} {{ $value | humanizeDuration }} ago."
          runbook_url: "http://{{ $labels.instance }}/runbook/SamplesStale"

      - alert: AccelwatchAgentImpaired
        expr: |-
          count by (job, cluster, code) (
            count by (job, cluster, code, instance) (
              accelwatch_finding{code=~"KernelLogUnreadable|KernelLogOverrun|StateUnavailable|PortUnreadable|PathUnreadable|CheckUnanswered|RequirementUnchecked"}
            )
          )
          * on (job, cluster, code) group_left (instance)
          topk by (job, cluster, code) (1, accelwatch_finding)
        for: 30m
        labels:
          severity: info
          instance: ""
        annotations:
          summary: An agent may miss or forget a hardware fault.
          description: "Nodes with {{ $labels.code }}: {{ $value }}, such as {{ $labels.instance }}."
          runbook_url: "http://{{ $labels.instance }}/runbook/{{ $labels.code }}"

      - alert: AccelwatchSettingsInvalid
        expr: |-
          count by (job, cluster) (accelwatch_settings_valid == 0)
          * on (job, cluster) group_left (instance)
          topk by (job, cluster) (1, accelwatch_settings_valid == 0) ^ 0
        for: 5m
        labels:
          severity: warning
          instance: ""
        annotations:
          summary: Agents have refused their new settings, and go on with the old ones.
          description: "Agents that refuse them: {{ $value }}, such as {{ $labels.instance }}. Its log names the mistake. Mend it before an agent restarts."
          runbook_url: "http://{{ $labels.instance }}/runbook/SettingsRefused"

  - name: accelwatch-schedulers
    rules:
      # Where the agent names the cause, that cause's alert says that the node waits.
      - record: accelwatch:waiting_without_cause
        expr: |-
          (accelwatch_kubernetes_budget_waiting == 1 or accelwatch_slurm_state{state="over_cap"} == 1)
          unless on (job, instance) accelwatch_cause_info{severity="critical"}

      # A freed slot takes up to a minute to pass on.
      - alert: AccelwatchBudgetExhausted
        expr: |-
          count by (job, cluster) (accelwatch:waiting_without_cause)
          * on (job, cluster) group_left (instance)
          topk by (job, cluster) (1, accelwatch:waiting_without_cause) ^ 0
        for: 2m
        labels:
          severity: critical
          instance: ""
        annotations:
          summary: A node that should be out keeps taking jobs, because too many are out already.
          description: "Nodes that wait for their turn: {{ $value }}, such as {{ $labels.instance }}. accelwatch fleet shows who is out, and why."
          runbook_url: "http://{{ $labels.instance }}/runbook/BudgetExhausted"

      - alert: AccelwatchBudgetUncheckable
        expr: |-
          count by (job, cluster) (accelwatch_kubernetes_budget_check_failed == 1)
          * on (job, cluster) group_left (instance)
          topk by (job, cluster) (1, accelwatch_kubernetes_budget_check_failed == 1) ^ 0
        for: 2m
        labels:
          severity: critical
          instance: ""
        annotations:
          summary: A broken node keeps taking jobs, because its agent cannot check the budget.
          description: "Agents that cannot use the budget's Leases: {{ $value }}, such as {{ $labels.instance }}. Its log has the API server's answer."
          runbook_url: "http://{{ $labels.instance }}/runbook/BudgetUncheckable"

      # Each node's failures must last, or a large fleet's stray ones would add up.
      - record: accelwatch:scheduler_unreachable
        expr: |-
          max_over_time(accelwatch_kubernetes_up[5m]) == 0
          or increase(accelwatch_slurm_errors_total[5m]) > 0 and increase(accelwatch_slurm_errors_total[5m] offset 5m) > 0

      - alert: AccelwatchSchedulerUnreachable
        expr: |-
          count by (job, cluster) (accelwatch:scheduler_unreachable)
          * on (job, cluster) group_left (instance)
          topk by (job, cluster) (1, accelwatch:scheduler_unreachable) ^ 0
        for: 5m
        labels:
          severity: warning
          instance: ""
        annotations:
          summary: An agent cannot act on its node.
          description: "Nodes that can be neither taken out nor put back: {{ $value }}, such as {{ $labels.instance }}. Its agent's log has the scheduler's answer."
          runbook_url: "http://{{ $labels.instance }}/runbook/SchedulerUnreachable"

      - alert: AccelwatchStartupTaintStays
        expr: accelwatch_kubernetes_startup_taint == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A new node has not become fit for jobs.
          description: "{{ $labels.instance }} still has its start-up taint. Check that the driver's pod tolerates it."
          runbook_url: "http://{{ $labels.instance }}/runbook/StartupTaintStays"
