//! A reset of a device.

use std::thread;

use testbed::{Host, as_root, assert_mentions, eventually};

use super::*;

/// Like the real one, it refuses a reset while persistence mode is on.
const SMI: &str = r#"
case $1 in
  --query-gpu=persistence_mode) if [ -e "/.sim/off-$4" ]; then echo Disabled; else echo Enabled; fi ;;
  -pm) if [ "$2" = 0 ]; then : >"/.sim/off-$4"; else rm "/.sim/off-$4"; fi ;;
  -r) [ -z "$3" ] || [ -e "/.sim/off-$3" ] || { echo 'In use by another client'; exit 255; } ;;
esac"#;

/// The first of its two GPUs needs a reset.
fn sick_gpus() -> (Host, [String; 2]) {
    let host = idle(Host::h100(2));
    host.install_script("usr/bin/nvidia-smi", SMI).gpu(0).set("recovery_action", 1);
    host.start_services(&["nvidia-dcgm", "nvidia-fabricmanager", "nvidia-persistenced"]);
    let ids = [0, 1].map(|gpu| host.gpu(gpu).get("uuid").unwrap());
    (host, ids)
}

#[test]
fn one_gpu_is_reset_and_persistence_mode_is_put_back_on_every_path() {
    as_root(|| {
        let (host, [id, _]) = sick_gpus();
        let mut expected = vec![
            "systemctl stop nvidia-dcgm".to_owned(),
            format!("nvidia-smi -pm 0 -i {id}"),
            format!("nvidia-smi -r -i {id}"),
            format!("nvidia-smi -pm 1 -i {id}"),
            "systemctl start nvidia-dcgm".to_owned(),
        ];
        assert!(!repair(&host, "reset").contains("In use"));
        assert_eq!(host.acts(), expected);

        host.on_act("nvidia-smi -r", "echo 'Not Supported'; exit 3");
        assert_mentions(repair(&host, "reset"), &["exit status: 3", "Not Supported"]);
        assert_eq!(host.acts(), expected);

        repair(host.write(&format!(".sim/off-{id}"), ""), "reset");
        expected.retain(|act| !act.contains("-pm"));
        assert_eq!(host.acts(), expected, "a mode that was off stays off");
    });
}

#[test]
fn linked_gpus_from_before_ampere_are_reset_together() {
    as_root(|| {
        let (host, ids) = sick_gpus();
        for gpu in 0..2 {
            host.gpu(gpu).set("compute_major", 7);
        }
        repair(&host, "reset");
        let acts = host.acts();
        let before: Vec<_> = acts.split(|act| act == "nvidia-smi -r").collect();
        let off = ids.map(|id| format!("nvidia-smi -pm 0 -i {id}"));
        assert!(before.len() == 2 && before[0].ends_with(&off), "{acts:?}");
    });
}

#[test]
fn a_gaudi_reset_counts_only_if_the_counter_grows_and_the_card_works() {
    as_root(|| {
        let host = idle(Host::gaudi2(1, "1.21.0"));
        let file = |name: &str| format!("{}/{name}", Host::pci_dir(&host.gaudi(0).pci));
        let reset_ends_as = |status: &str, count: &str| {
            host.gaudi(0).set_gaudi_status("Needs reset");
            host.write(&file("hard_reset"), "").write(&file("hard_reset_cnt"), "4\n");
            thread::scope(|threads| {
                let command = threads.spawn(|| repair(&host, "reset"));
                eventually("the write", || host.read(&file("hard_reset")) == "1");
                host.gaudi(0).set_gaudi_status(status);
                host.write(&file("hard_reset_cnt"), count);
                command.join().unwrap()
            })
        };
        let said = reset_ends_as("Operational", "5\n");
        assert!(!said.contains("no reset has ended") && !said.contains("did not become"), "{said}");
        assert_mentions(reset_ends_as("Operational", "4\n"), &["hard_reset_cnt is still 4"]);
        assert_mentions(
            reset_ends_as("Malfunction", "5\n"),
            &["did not become ready", "malfunction"],
        );
    });
}

#[test]
fn an_amd_gpu_is_reset_by_its_tool_or_else_through_debugfs() {
    as_root(|| {
        let host = idle(Host::mi300x(2));
        let pci = host.doctor().devices()[0]["pci"].as_str().unwrap().to_owned();
        host.amd(0).write("ras/umc_err_count", "ue: 2\nce: 0");
        assert_mentions(repair(host.remove("opt/rocm"), "reset"), &["amd-smi is not installed"]);

        let recover = "/sys/kernel/debug/dri/0/amdgpu_gpu_recover";
        assert_mentions(repair(host.write(recover, "0\n"), "reset"), &[&format!("read {recover}")]);

        repair(host.install_script("usr/bin/amd-smi", "").start_services(&["gpuagent"]), "reset");
        let reset = format!("amd-smi reset --gpureset --gpu {pci}");
        assert_eq!(host.acts(), ["systemctl stop gpuagent", &reset, "systemctl start gpuagent"]);
    });
}
