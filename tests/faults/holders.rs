//! Who uses each device: pods, Slurm jobs and plain processes.

use testbed::{Fault, NEW_DRIVER, Value, json};

use crate::*;

const GIB: u64 = 1 << 30;

fn held_by(report: &Report) -> Value {
    report.devices().iter().map(|device| device["held_by"].clone()).collect()
}

fn await_holders(host: &Host, expected: Value) {
    eventually(&expected.to_string(), || held_by(&host.doctor()) == expected);
}

fn pod(name: &str, partition: Option<u32>) -> Value {
    json!({"kind": "pod", "namespace": "research", "pod": name, "container": "trainer", "partition": partition})
}

fn process(pid: u32) -> Value {
    json!({"kind": "process", "pid": pid, "command": "python"})
}

#[test]
fn a_single_look_names_a_pod_a_job_a_process_and_nobody() {
    let host = Host::h100(4).with_processes();
    let _kubelet = kubelet::grant_ids(&host, "gpu.nvidia.com", &[("llama", "gpu-0")]);
    host.add_pod_process(100, "llama").add_slurm_process(200, 4711);
    host.add_process(300, "S (sleeping)", &[]);
    for (index, pid) in [100, 200, 300].into_iter().enumerate() {
        host.gpu(index).set("compute_process", pid);
    }
    let job = json!({"kind": "slurm_job", "job_id": "4711", "partition": null});
    await_holders(&host, json!([[pod("llama", None)], [job], [process(300)], []]));
    assert_eq!(host.doctor().devices()[0]["serial"], host.gpu(0).get("serial").unwrap());

    let capture = host.run(&["capture"]).stdout;
    assert!(capture.contains("4711") && !capture.contains("llama"), "{capture}");
}

#[test]
fn whatever_may_hide_a_user_turns_nobody_into_cannot_tell() {
    let cannot_tell = json!([null]);
    assert_eq!(held_by(&Host::h100(1).doctor()), cannot_tell, "/proc shows no process");

    let host = Host::h100(1).with_processes();
    host.gpu(0).fault_in("nvmlDeviceGetComputeRunningProcesses", Fault::Fail(999));
    assert_eq!(held_by(&host.doctor()), cannot_tell, "the driver gives no list");
    host.gpu(0).heal();

    // Only root's daemon counts, since any process can take that name.
    host.mkdir("etc/slurm").write("proc/50/cmdline", "slurmstepd: [4711.batch]\0");
    for (uid, expected) in [(0, &cannot_tell), (1000, &json!([[]]))] {
        host.write("proc/50/status", format!("Name:\tslurmstepd\nUid:\t{uid}\t{uid}\n"));
        assert_eq!(held_by(&host.doctor()), *expected, "a job may not have opened it yet");
    }

    let kubelet = kubelet::grant_ids(&host, "nvidia.com/gpu", &[("llama", "GPU-unheard-of")]);
    eventually("the unknown id", || host.run(&["capture"]).stdout.contains("GPU-unheard-of"));
    assert_eq!(held_by(&host.doctor()), cannot_tell, "a pod holds an id that we do not know");
    drop(kubelet);
    assert_eq!(held_by(&host.doctor()), cannot_tell, "the kubelet is down");
}

#[test]
fn without_the_library_the_users_are_found_by_their_open_files() {
    let host = Host::h100(2).with_processes();
    host.add_process(900, "S (sleeping)", &["/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia1"]);
    host.add_process(4242, "R (running)", &["/dev/nvidia1", "/dev/nvidia-uvm"]);
    let agent = host.agent("");
    assert_eq!(host.run(&["pause"]).code, 0);
    agent.await_report("the job", |it| held_by(it) == json!([[], [process(4242)]]));

    // A first look during a mismatch cannot tell one GPU from another.
    host.run(&["resume"]);
    host.install_libraries(NEW_DRIVER);
    assert_eq!(held_by(&host.doctor()), json!([null, null]));
    host.remove("proc/4242");
    assert_eq!(held_by(&host.doctor()), json!([[], []]));
}

#[test]
fn each_pod_and_job_on_a_shared_gpu_has_its_own_memory_and_load() {
    let host = Host::h100(1).with_processes();
    host.add_pod_process(101, "chat").add_pod_process(102, "idle");
    host.add_slurm_process(103, 7).add_slurm_process(104, 7);
    let gpu = host.gpu(0);
    gpu.set("memory_used", 15 * GIB).set("utilization", 90).set("compute_process", 101);
    gpu.set_all((1..4).map(|index| (format!("compute_process.{index}"), 101 + index)));
    gpu.set_all((0..4).map(|index| (format!("process_memory.{}", 101 + index), GIB << index)));
    gpu.set_all([("process_load.101", 15), ("process_load.103", 25), ("process_load.104", 50)]);
    let agent = host.agent("");
    let load = |label| agent.metric("accelwatch_device_holder_utilization_ratio", &[label]);
    for (label, gibibytes, ratio) in
        [(("pod", "chat"), 1, 0.15), (("pod", "idle"), 2, 0.0), (("job_id", "7"), 12, 0.75)]
    {
        let memory = agent.metric("accelwatch_device_holder_memory_used_bytes", &[label]);
        assert_eq!((memory, load(label)), (Some((gibibytes * GIB) as f64), Some(ratio)));
    }
    assert!(!agent.metrics().text.contains("\"101\""));

    gpu.unset("compute_process.1");
    eventually("one pod to have it all", || load(("pod", "chat")) == Some(0.9));
    assert_eq!(load(("job_id", "7")), None);
}

#[test]
fn amds_partitions_are_placed_on_their_card() {
    let host = Host::mi300x(2).with_processes();
    host.mkdir("sys/class/kfd/kfd/proc");
    let partition = "simd_count 152\nlocation_id 9731\ndomain 0\ndrm_render_minor 139\n";
    host.write("sys/class/kfd/kfd/topology/nodes/3/properties", partition);
    host.mkdir("sys/devices/platform/amdgpu_xcp_9/drm/renderD139");
    for (resource, id) in [("amd.com/cpx_nps4", "amdgpu_xcp_9"), ("gpu.amd.com", "gpu-11-139")] {
        let name = &id[..3];
        let _kubelet = kubelet::grant_ids(&host, resource, &[(name, id)]);
        await_holders(&host, json!([[], [pod(name, Some(3))]]));
    }
}

#[test]
fn cuda_is_asked_again_when_a_pod_has_ended() {
    let host = Host::h100(2);
    let first = kubelet::grant(&host, "nvidia.com/gpu", &[("train-1", &host.gpu(0))]);
    let agent = host.agent("");
    eventually("the pod", || agent.metric("accelwatch_device_pod_info", &[]).is_some());
    agent.await_verdict("healthy");
    host.cuda().fault_in("cuInit", testbed::Fault::Fail(999));
    drop(first);
    host.remove("var/lib/kubelet/pod-resources/kubelet.sock");
    let _second = kubelet::grant(&host, "nvidia.com/gpu", &[("train-2", &host.gpu(0))]);
    agent.await_finding("RuntimeInitFailed");
}
