# promtool test rules dashboards/alerts.test.yaml
# Each case gives one alert's cause and its look-alikes, and looks before and after the alert's delay.
rule_files:
  - alerts.yaml

tests:
  - name: mismatches are one alert, which pages only while one of their nodes takes jobs
    interval: 1m
    input_series:
      - series: 'accelwatch_cause_info{instance="a", code="DriverLibraryMismatch", severity="critical", cause="DriverLibraryMismatch", state="out", scheduler="kubernetes", node="a", remedy="reload"}'
        values: _ 1x6 stale
      - series: 'accelwatch_cause_info{instance="b", code="DriverLibraryMismatch", severity="critical", cause="DriverLibraryMismatch", state="waiting", scheduler="kubernetes", node="b", remedy="reload"}'
        values: _ _ 1x2 stale
      - series: 'accelwatch_cause_info{instance="c", code="DriverLibraryMismatch", severity="critical", cause="DriverLibraryMismatch", state="out", scheduler="kubernetes", node="c", remedy="reload"}'
        values: _ _ 1x2 stale
      - series: 'accelwatch_kubernetes_budget_waiting{instance="b"}'
        values: 0 0 1 1 1 0
      - series: 'accelwatch_finding{instance="a", code="DriverLibraryMismatch", severity="critical", blame="node"}'
        values: _ 1x6 stale
      - series: 'accelwatch_cause_info{instance="overridden", code="DriverLibraryMismatch", severity="warning", cause="DriverLibraryMismatch", state="in_service", scheduler="kubernetes", node="overridden"}'
        values: 1x9
    alert_rule_test:
      - {alertname: AccelwatchDriverLibraryMismatch, eval_time: 0m, exp_alerts: []}
      - alertname: AccelwatchDriverLibraryMismatch
        eval_time: 1m
        exp_alerts:
          - exp_labels: {code: DriverLibraryMismatch, cause: DriverLibraryMismatch, severity: warning}
            exp_annotations:
              summary: The loaded driver and its libraries differ, so new jobs fail.
              description: "DriverLibraryMismatch on a. That node is out of service, and returns once it is fit. To do: once its jobs have ended, reload the driver or reboot. More: accelwatch fleet a"
              runbook_url: http://a/runbook/DriverLibraryMismatch
      - alertname: AccelwatchDriverLibraryMismatch
        eval_time: 4m
        exp_alerts:
          - exp_labels: {code: DriverLibraryMismatch, cause: DriverLibraryMismatch, severity: critical}
            exp_annotations:
              summary: The loaded driver and its libraries differ, so new jobs fail.
              description: "DriverLibraryMismatch on 3 nodes, such as b. Nodes that still take jobs: 1. That node waits to go out, because too many are out already: raise max_unavailable, or take it out by hand. To do: once its jobs have ended, reload the driver or reboot. More: accelwatch fleet b"
              runbook_url: http://b/runbook/DriverLibraryMismatch
      - {alertname: AccelwatchBudgetExhausted, eval_time: 4m, exp_alerts: []}
      - {alertname: AccelwatchNodeUnhealthy, eval_time: 4m, exp_alerts: []}
      - {alertname: AccelwatchDeviceFault, eval_time: 4m, exp_alerts: []}
      - {alertname: AccelwatchDriverLibraryMismatch, eval_time: 9m, exp_alerts: []}

  - name: an Xid is one alert however many GPUs log it, and follows the repair
    interval: 1m
    input_series:
      - series: 'accelwatch_cause_info{instance="a", code="DeviceMissing", severity="critical", cause="Xid 79", state="out", scheduler="kubernetes", node="a", held_by="ml/train-0", meaning="the GPU has fallen off the bus", pci="0000:1b:00.0", remedy="reboot"}'
        values: 1 stale
      - series: 'accelwatch_cause_info{instance="a", code="DeviceMissing", severity="critical", cause="Xid 79", state="in_repair", scheduler="kubernetes", node="a", held_by="ml/train-0", meaning="the GPU has fallen off the bus", pci="0000:1b:00.0", remedy="reboot"}'
        values: _ 1 stale
      - series: 'accelwatch_cause_info{instance="a", code="DeviceMissing", severity="critical", cause="Xid 79", state="needs_person", scheduler="kubernetes", node="a", meaning="the GPU has fallen off the bus", pci="0000:1b:00.0", remedy="reboot"}'
        values: _ _ 1 stale
      - series: 'accelwatch_repair_phase{instance="a", phase="needs_person"}'
        values: 0 0 1 1 0
      - series: 'accelwatch_cause_info{instance="b", code="DeviceMissing", severity="critical", cause="Xid 79", state="in_service", scheduler="slurm", node="b", meaning="the GPU has fallen off the bus", pci="0000:1b:00.0", remedy="reboot"}'
        values: _x4 1
      - series: 'accelwatch_cause_info{instance="b", code="DeviceMissing", severity="critical", cause="Xid 79", state="devices_out", scheduler="kubernetes", node="b", meaning="the GPU has fallen off the bus", pci="0000:2b:00.0", remedy="reboot"}'
        values: _x4 1
    alert_rule_test:
      - alertname: AccelwatchDeviceFault
        eval_time: 0m
        exp_alerts:
          - exp_labels: {code: DeviceMissing, cause: Xid 79, severity: warning}
            exp_annotations:
              summary: An accelerator has failed with Xid 79.
              description: "Xid 79 (the GPU has fallen off the bus) on device 0000:1b:00.0 of a. The device was held by ml/train-0. That node is out of service, and returns once it is fit. To do: once its jobs have ended, reboot it. More: accelwatch fleet a"
              runbook_url: http://a/runbook/DeviceMissing
      - alertname: AccelwatchDeviceFault
        eval_time: 1m
        exp_alerts:
          - exp_labels: {code: DeviceMissing, cause: Xid 79, severity: info}
            exp_annotations:
              summary: An accelerator has failed with Xid 79.
              description: "Xid 79 (the GPU has fallen off the bus) on device 0000:1b:00.0 of a. The device was held by ml/train-0. The agent is repairing that node. Nothing is left to do. More: accelwatch fleet a"
              runbook_url: http://a/runbook/DeviceMissing
      - {alertname: AccelwatchRepairNeedsPerson, eval_time: 1m, exp_alerts: []}
      - {alertname: AccelwatchDeviceFault, eval_time: 2m, exp_alerts: []}
      - alertname: AccelwatchRepairNeedsPerson
        eval_time: 2m
        exp_alerts:
          - exp_labels: {code: DeviceMissing, cause: Xid 79, severity: warning}
            exp_annotations:
              summary: Automatic repair cannot go on without a person.
              description: "Xid 79 (the GPU has fallen off the bus) on device 0000:1b:00.0 of a. That node is out, and the agent has no repair left to try. To do: read what was tried, and mend it by hand. More: accelwatch fleet a"
              runbook_url: http://a/runbook/RepairNeedsPerson
      - alertname: AccelwatchRepairNeedsPerson
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Automatic repair cannot go on without a person.
              description: "A fault on a. To do: follow the finding's fix. Its status page says more."
              runbook_url: http://a/runbook/RepairNeedsPerson
      - alertname: AccelwatchDeviceFault
        eval_time: 4m
        exp_alerts:
          - exp_labels: {code: DeviceMissing, cause: Xid 79, severity: critical}
            exp_annotations:
              summary: An accelerator has failed with Xid 79.
              description: "Xid 79 (the GPU has fallen off the bus) on device 0000:1b:00.0 of b. That node still takes jobs, because the agent only reports or was refused: take it out by hand. To do: once its jobs have ended, reboot it. More: run accelwatch doctor on b"
              runbook_url: http://b/runbook/DeviceMissing

  - name: an agent of release 0.1.0 pages until its node is out, and a workload's fault never
    interval: 1m
    input_series:
      - series: 'accelwatch_finding{instance="a", code="DriverNotLoaded", severity="critical", blame="node"}'
        values: 1x5
      - series: 'accelwatch_kubernetes_node_out{instance="a", by="accelwatch"}'
        values: 0 0 0 1x2
      - series: 'accelwatch_finding{instance="not-the-node", code="RuntimeUnsupported", severity="critical", blame="workload"}'
        values: 1x5
    alert_rule_test:
      - {alertname: AccelwatchNodeUnhealthy, eval_time: 1m, exp_alerts: []}
      - alertname: AccelwatchNodeUnhealthy
        eval_time: 2m
        exp_alerts:
          - exp_labels: {code: DriverNotLoaded, cause: DriverNotLoaded, severity: critical}
            exp_annotations:
              summary: A node cannot run accelerator jobs.
              description: "DriverNotLoaded on a. That node may still take jobs. To do: follow the finding's fix. Its status page says more."
              runbook_url: http://a/runbook/DriverNotLoaded
      - alertname: AccelwatchNodeUnhealthy
        eval_time: 5m
        exp_alerts:
          - exp_labels: {code: DriverNotLoaded, cause: DriverNotLoaded, severity: warning}
            exp_annotations:
              summary: A node cannot run accelerator jobs.
              description: "DriverNotLoaded on a. That node is out of service, and returns once it is fit. To do: follow the finding's fix. Its status page says more."
              runbook_url: http://a/runbook/DriverNotLoaded

  - name: a port and a PCIe link have their own alerts, and a node that is out stays so while its scheduler is silent
    interval: 1m
    input_series:
      - series: 'accelwatch_cause_info{instance="a", code="PortDown", severity="critical", cause="PortDown", state="unknown", scheduler="kubernetes", node="a", pci="0000:80:00.0"}'
        values: 1x5
      - series: 'accelwatch_kubernetes_node_out{instance="a", by="accelwatch"}'
        values: 1x5
      - series: 'accelwatch_cause_info{instance="b", code="PcieFatalError", severity="critical", cause="PcieFatalError", state="held", scheduler="kubernetes", node="b", pci="0000:11:00.0", remedy="reboot"}'
        values: 1x5
      - series: 'accelwatch_finding{instance="brief", code="PortDown", severity="info", blame="node"}'
        values: 1x5
    alert_rule_test:
      - alertname: AccelwatchNetworkFault
        eval_time: 0m
        exp_alerts:
          - exp_labels: {code: PortDown, cause: PortDown, severity: warning}
            exp_annotations:
              summary: A part of the RDMA network is lost. If many nodes have this, look at their switch.
              description: "PortDown on device 0000:80:00.0 of a. That node is out of service, and returns once it is fit. To do: follow the finding's fix. More: accelwatch fleet a"
              runbook_url: http://a/runbook/PortDown
      - alertname: AccelwatchPcieFault
        eval_time: 0m
        exp_alerts:
          - exp_labels: {code: PcieFatalError, cause: PcieFatalError, severity: info}
            exp_annotations:
              summary: The PCIe link above a device has failed.
              description: "PcieFatalError on device 0000:11:00.0 of b. A person holds that node out of service. To do: once its jobs have ended, reboot it. More: accelwatch fleet b"
              runbook_url: http://b/runbook/PcieFatalError
      - {alertname: AccelwatchDeviceFault, eval_time: 5m, exp_alerts: []}
      - {alertname: AccelwatchNodeUnhealthy, eval_time: 5m, exp_alerts: []}

  - name: warnings must last, and the next boot has an alert of its own
    interval: 1m
    input_series:
      - series: 'accelwatch_cause_info{instance="a", code="NextBootBroken", severity="warning", cause="NextBootBroken", state="in_service", scheduler="kubernetes", node="a"}'
        values: 1x20
      - series: 'accelwatch_cause_info{instance="b", code="MemoryRepairPending", severity="warning", cause="MemoryRepairPending", state="in_service", scheduler="kubernetes", node="b", pci="0000:1b:00.0", remedy="reset"}'
        values: 1x20
      - series: 'accelwatch_cause_info{instance="passing", code="Overheating", severity="warning", cause="Overheating", state="in_service", scheduler="kubernetes", node="passing"}'
        values: 1x8 stale
      - series: 'accelwatch_finding{instance="blind", code="LibraryUnavailable", severity="warning", blame="agent"}'
        values: 1x20
    alert_rule_test:
      - {alertname: AccelwatchNextBootBroken, eval_time: 14m, exp_alerts: []}
      - alertname: AccelwatchNextBootBroken
        eval_time: 15m
        exp_alerts:
          - exp_labels: {code: NextBootBroken, cause: NextBootBroken, severity: warning}
            exp_annotations:
              summary: A working node will come back broken from its next reboot. Mend its driver first.
              description: "NextBootBroken on a. This takes no node out. To do: follow the finding's fix. More: accelwatch fleet a"
              runbook_url: http://a/runbook/NextBootBroken
      - {alertname: AccelwatchNodeDegraded, eval_time: 14m, exp_alerts: []}
      - alertname: AccelwatchNodeDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {code: MemoryRepairPending, cause: MemoryRepairPending, severity: warning}
            exp_annotations:
              summary: A node needs attention.
              description: "MemoryRepairPending on device 0000:1b:00.0 of b. This takes no node out. To do: once its jobs have ended, reset the device or reboot. More: accelwatch fleet b"
              runbook_url: http://b/runbook/MemoryRepairPending

  - name: repairs are stopped, and settings are refused
    interval: 1m
    input_series:
      - series: 'accelwatch_repair_fleet_stopped{instance="a"}'
        values: 0 1x5
      - series: 'accelwatch_settings_valid{instance="a"}'
        values: 0x6
      - series: 'accelwatch_settings_valid{instance="b"}'
        values: 0 0 1x4
    alert_rule_test:
      - {alertname: AccelwatchRepairsStopped, eval_time: 0m, exp_alerts: []}
      - alertname: AccelwatchRepairsStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Repairs keep failing across the fleet, so no new one starts.
              description: "Nodes that stay out and wait: 1, such as a. Find out why the repairs failed; accelwatch fleet NODE says how to let them go on."
              runbook_url: http://a/runbook/RepairsStopped
      - {alertname: AccelwatchSettingsInvalid, eval_time: 4m, exp_alerts: []}
      - alertname: AccelwatchSettingsInvalid
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Agents have refused their new settings, and go on with the old ones.
              description: "Agents that refuse them: 1, such as a. Its log names the mistake. Mend it before an agent restarts."
              runbook_url: http://a/runbook/SettingsRefused

  - name: a forgotten pause
    interval: 1m
    input_series:
      - series: 'accelwatch_finding{instance="a", code="Paused", severity="info", blame="node"}'
        values: 1x1440
    alert_rule_test:
      - {alertname: AccelwatchLongPause, eval_time: 23h, exp_alerts: []}
      - alertname: AccelwatchLongPause
        eval_time: 24h
        exp_alerts:
          - exp_labels: {instance: a, code: Paused, severity: info, blame: node}
            exp_annotations:
              summary: A node has been paused for a day.
              description: a is neither taken out nor put back until its pause ends.
              runbook_url: http://a/runbook/Paused

  - name: a forgotten hold, even across a reboot, but not one that has ended
    interval: 5m
    input_series:
      - series: 'accelwatch_finding{instance="a", code="Held", severity="info", blame="node"}'
        values: 1x1000 stale _x3 1x1020
      - series: 'accelwatch_finding{instance="released", code="Held", severity="info", blame="node"}'
        values: 1x1900 stale
    alert_rule_test:
      - {alertname: AccelwatchLongHold, eval_time: 167h, exp_alerts: []}
      - alertname: AccelwatchLongHold
        eval_time: 168h
        exp_alerts:
          - exp_labels: {instance: a, code: Held, severity: info, blame: node}
            exp_annotations:
              summary: A node has been held for a week.
              description: a takes no jobs until someone runs `accelwatch release`.
              runbook_url: http://a/runbook/Held

  - name: an agent is down, but not one that restarts or reboots its node, nor another job's target
    interval: 1m
    input_series:
      - series: 'up{job="accelwatch", instance="a"}'
        values: 0x20
      - series: 'up{job="accelwatch", instance="restarts"}'
        values: 1 1 1 0 0 0 1x14
      - series: 'up{job="other", instance="a"}'
        values: 0x20
      - series: 'up{job="accelwatch", instance="reboots"}'
        values: 1 0x19
      - series: 'accelwatch_repair_phase{job="accelwatch", instance="reboots", phase="acting"}'
        values: 1 stale
    alert_rule_test:
      - {alertname: AccelwatchAgentDown, eval_time: 4m, exp_alerts: []}
      - alertname: AccelwatchAgentDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: accelwatch, instance: a, severity: warning}
            exp_annotations:
              summary: An agent does not answer.
              description: If a breaks now, it may keep taking jobs. Check that the node is up, then the agent's log, then the network to its port.
              runbook_url: http://a/runbook/AgentDown
      - {alertname: AccelwatchAgentsAbsent, eval_time: 20m, exp_alerts: []}

  - name: no agent is scraped
    interval: 1m
    input_series:
      - series: 'up{job="other", instance="a"}'
        values: 1x20
    alert_rule_test:
      - {alertname: AccelwatchAgentsAbsent, eval_time: 14m, exp_alerts: []}
      - alertname: AccelwatchAgentsAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: accelwatch, severity: warning}
            exp_annotations:
              summary: Prometheus knows of no agent.
              description: No target has the job name accelwatch. Check the PodMonitor or the scrape configuration.
              runbook_url: http:///runbook/AgentsAbsent

  - name: an agent is blind, but not one that boots, is paused or stands aside
    interval: 1m
    input_series:
      - series: 'accelwatch_verdict{instance="a", verdict="unknown"}'
        values: 1x20
      - series: 'accelwatch_verdict{instance="boots", verdict="unknown"}'
        values: 1x10 0x9
      - series: 'accelwatch_verdict{instance="paused", verdict="unknown"}'
        values: 1x20
      - series: 'accelwatch_finding{instance="paused", code="Paused", severity="info", blame="node"}'
        values: 1x20
      - series: 'accelwatch_verdict{instance="upgrading", verdict="unknown"}'
        values: 1x20
      - series: 'accelwatch_finding{instance="upgrading", code="PlannedChange", severity="info", blame="node"}'
        values: 1x20
    alert_rule_test:
      - {alertname: AccelwatchAgentBlind, eval_time: 14m, exp_alerts: []}
      - alertname: AccelwatchAgentBlind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, verdict: unknown, severity: warning}
            exp_annotations:
              summary: An agent cannot see its node's devices or driver.
              description: a is neither taken out nor put back. Its status page says what the agent cannot see.
              runbook_url: http://a/runbook/AgentBlind

  - name: samples are stale, but not with a long interval, nor on a node known to be broken
    interval: 1m
    input_series:
      - series: 'accelwatch_last_success_timestamp_seconds{instance="a", source="nvidia"}'
        values: 0x10
      - series: 'accelwatch_last_success_timestamp_seconds{instance="a", source="pci"}'
        values: 0+60x10
      - series: 'accelwatch_interval_seconds{instance="a"}'
        values: 5x10
      - series: 'accelwatch_verdict{instance="a", verdict="healthy"}'
        values: 1x10
      - series: 'accelwatch_last_success_timestamp_seconds{instance="slow", source="nvidia"}'
        values: 0x10
      - series: 'accelwatch_interval_seconds{instance="slow"}'
        values: 600x10
      - series: 'accelwatch_verdict{instance="slow", verdict="healthy"}'
        values: 1x10
      - series: 'accelwatch_last_success_timestamp_seconds{instance="broken", source="nvidia"}'
        values: 0x10
      - series: 'accelwatch_interval_seconds{instance="broken"}'
        values: 5x10
      - series: 'accelwatch_verdict{instance="broken", verdict="healthy"}'
        values: 0x10
      - series: 'accelwatch_verdict{instance="broken", verdict="unhealthy"}'
        values: 1x10
    alert_rule_test:
      - {alertname: AccelwatchSamplesStale, eval_time: 5m, exp_alerts: []}
      - alertname: AccelwatchSamplesStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, source: nvidia, severity: warning}
            exp_annotations:
              summary: A good verdict rests on old samples.
              description: a last read nvidia 6m 0s ago.
              runbook_url: http://a/runbook/SamplesStale

  - name: an agent cannot read the kernel log
    interval: 1m
    input_series:
      - series: 'accelwatch_finding{instance="a", code="KernelLogUnreadable", severity="info", blame="agent"}'
        values: 1x30
    alert_rule_test:
      - {alertname: AccelwatchAgentImpaired, eval_time: 29m, exp_alerts: []}
      - alertname: AccelwatchAgentImpaired
        eval_time: 30m
        exp_alerts:
          - exp_labels: {code: KernelLogUnreadable, severity: info}
            exp_annotations:
              summary: An agent may miss or forget a hardware fault.
              description: "Nodes with KernelLogUnreadable: 1, such as a."
              runbook_url: http://a/runbook/KernelLogUnreadable

  - name: the budget is exhausted, but not for a node that gets a slot
    interval: 1m
    input_series:
      - series: 'accelwatch_kubernetes_budget_waiting{instance="a"}'
        values: 1 1 1 0x3
      - series: 'accelwatch_kubernetes_budget_waiting{instance="lucky"}'
        values: 1 1 0x3
      - series: 'accelwatch_slurm_state{instance="b", state="over_cap"}'
        values: 0 0 0 1x2
      - series: 'accelwatch_slurm_state{instance="drained", state="over_cap"}'
        values: 0x5
    alert_rule_test:
      - {alertname: AccelwatchBudgetExhausted, eval_time: 1m, exp_alerts: []}
      - alertname: AccelwatchBudgetExhausted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A node that should be out keeps taking jobs, because too many are out already.
              description: "Nodes that wait for their turn: 1, such as a. accelwatch fleet shows who is out, and why."
              runbook_url: http://a/runbook/BudgetExhausted
      - alertname: AccelwatchBudgetExhausted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A node that should be out keeps taking jobs, because too many are out already.
              description: "Nodes that wait for their turn: 1, such as b. accelwatch fleet shows who is out, and why."
              runbook_url: http://b/runbook/BudgetExhausted

  - name: the budget cannot be checked
    interval: 1m
    input_series:
      - series: 'accelwatch_kubernetes_budget_check_failed{instance="a"}'
        values: 1x5
      - series: 'accelwatch_kubernetes_budget_check_failed{instance="well"}'
        values: 0x5
    alert_rule_test:
      - {alertname: AccelwatchBudgetUncheckable, eval_time: 1m, exp_alerts: []}
      - alertname: AccelwatchBudgetUncheckable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A broken node keeps taking jobs, because its agent cannot check the budget.
              description: "Agents that cannot use the budget's Leases: 1, such as a. Its log has the API server's answer."
              runbook_url: http://a/runbook/BudgetUncheckable

  - name: a scheduler is out of reach, but not after one failure
    interval: 1m
    input_series:
      - series: 'accelwatch_kubernetes_up{instance="a"}'
        values: 1 0x11 1x8
      - series: 'accelwatch_kubernetes_up{instance="well"}'
        values: 1x20
      - series: 'accelwatch_slurm_errors_total{instance="b"}'
        values: 0x6 1+1x13
      - series: 'accelwatch_slurm_errors_total{instance="once"}'
        values: 0 1x19
    alert_rule_test:
      - {alertname: AccelwatchSchedulerUnreachable, eval_time: 9m, exp_alerts: []}
      - alertname: AccelwatchSchedulerUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An agent cannot act on its node.
              description: "Nodes that can be neither taken out nor put back: 1, such as a. Its agent's log has the scheduler's answer."
              runbook_url: http://a/runbook/SchedulerUnreachable
      - alertname: AccelwatchSchedulerUnreachable
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An agent cannot act on its node.
              description: "Nodes that can be neither taken out nor put back: 1, such as b. Its agent's log has the scheduler's answer."
              runbook_url: http://b/runbook/SchedulerUnreachable

  - name: a self-test waits, but a burn-in that runs is no cause for alarm
    interval: 1m
    input_series:
      - series: 'accelwatch_test_pending{instance="a", reason="release", stage="waiting"}'
        values: 1x30
      - series: 'accelwatch_test_pending{instance="burn-in", reason="request", stage="running"}'
        values: 1x30
    alert_rule_test:
      - {alertname: AccelwatchSelfTestWaits, eval_time: 29m, exp_alerts: []}
      - alertname: AccelwatchSelfTestWaits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, reason: release, stage: waiting, severity: warning}
            exp_annotations:
              summary: A node stays out, because its self-test cannot run.
              description: a waits for its release test. Its status page says why.
              runbook_url: http://a/runbook/SelfTestPending

  - name: a start-up taint stays, but not on a node that installs its driver
    interval: 1m
    input_series:
      - series: 'accelwatch_kubernetes_startup_taint{instance="a"}'
        values: 1x30
      - series: 'accelwatch_kubernetes_startup_taint{instance="installs"}'
        values: 1x20 0x9
    alert_rule_test:
      - {alertname: AccelwatchStartupTaintStays, eval_time: 29m, exp_alerts: []}
      - alertname: AccelwatchStartupTaintStays
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A new node has not become fit for jobs.
              description: a still has its start-up taint. Check that the driver's pod tolerates it.
              runbook_url: http://a/runbook/StartupTaintStays
