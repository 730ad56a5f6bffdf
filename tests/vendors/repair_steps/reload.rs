//! A reload of the driver's modules.

use testbed::{DRIVER, Daemon, Host, NEW_DRIVER, as_root, assert_mentions, eventually};

use super::*;

const STOPS: [&str; 2] = ["systemctl stop nvidia-dcgm", "systemctl stop nvidia-persistenced"];
const STARTS: [&str; 2] = ["systemctl start nvidia-persistenced", "systemctl start nvidia-dcgm"];

/// It also has a module that we have never heard of, which holds `nvidia_uvm`.
fn upgraded() -> Host {
    let host = idle(Host::h100(2));
    host.upgrade_driver_on_disk(NEW_DRIVER).start_services(&["nvidia-persistenced", "nvidia-dcgm"]);
    host.write("sys/module/site_fs/initstate", "live\n");
    for (module, holder) in [("nvidia", "nvidia_uvm"), ("nvidia_uvm", "site_fs")] {
        host.symlink(&format!("sys/module/{module}/holders/{holder}"), &format!("../../{holder}"));
        host.write(&format!("sys/module/{module}/refcnt"), "1\n");
    }
    host
}

#[test]
fn a_reload_follows_the_holders_and_puts_back_what_ran() {
    as_root(|| {
        let host = upgraded();
        host.install_script("usr/bin/nvidia-ctk", "").install_script("usr/bin/nvidia-modprobe", "");
        host.write("etc/cdi/nvidia.yaml", "kind: nvidia.com/gpu\n");
        host.write("etc/cdi/plugin.yaml", "kind: k8s.device-plugin.nvidia.com/gpu\n");

        let plan = said(&allowing(&host, "reload"), &["repair", "--dry-run"]);
        assert_mentions(plan, &["stop the service nvidia-dcgm", "unload the module site_fs"]);
        assert_eq!(host.acts(), [""; 0]);

        repair(&host, "reload");
        let modules = [
            "rmmod site_fs",
            "rmmod nvidia_uvm",
            "rmmod nvidia",
            "modprobe nvidia",
            "modprobe nvidia_uvm",
            "modprobe site_fs",
        ];
        let files =
            ["nvidia-modprobe -u -c 0", "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"];
        assert_eq!(host.acts(), [&STOPS[..], &modules, &STARTS, &files].concat());
        host.doctor().assert("healthy", &[]);
    });
}

#[test]
fn a_reload_that_fails_leaves_no_service_off_and_no_module_out() {
    as_root(|| {
        let host = upgraded();
        host.write("sys/module/nvidia/refcnt", "2\n").add_process(
            77,
            "S (sleeping)",
            &["/dev/nvidiactl"],
        );
        assert_mentions(repair(&host, "reload"), &["nothing was unloaded", "process 77 (python)"]);
        assert_eq!(host.acts(), [STOPS, STARTS].concat());

        host.write("sys/module/nvidia/refcnt", "1\n").remove("proc/77");
        host.on_act("rmmod nvidia_uvm", "echo 'just opened'; exit 1");
        assert_mentions(repair(&host, "reload"), &["unload the module nvidia_uvm", "just opened"]);
        assert!(host.path("sys/module/site_fs").exists());
        assert!(host.acts().ends_with(&STARTS.map(String::from)));
    });
}

#[test]
fn the_agent_puts_back_what_a_killed_reload_had_taken_down() {
    as_root(|| {
        let host = upgraded();
        host.on_act("modprobe", ": >/.sim/hangs; read never </.sim/pipe");
        testbed::succeed(testbed::command("mkfifo").arg(host.path(".sim/pipe")));
        let launch = allowing(&host, "reload");
        let mut killed = Daemon::spawn(launch.command(&["repair"]));
        // A call is noted before it looks for its order to hang, which is removed below.
        eventually("the load to hang", || host.path(".sim/hangs").exists());
        assert!(host.acts().contains(&"modprobe nvidia".into()));
        killed.kill();

        host.remove(".sim/on-act").write(".sim/acts", "");
        let agent = launch.spawn();
        eventually("the services", || host.acts().ends_with(&STARTS.map(String::from)));
        agent.await_verdict("healthy");
        let loads = ["modprobe nvidia", "modprobe nvidia_uvm", "modprobe site_fs"];
        assert_eq!(host.acts(), [&loads[..], &STARTS].concat());
    });
}

#[test]
fn nothing_is_stopped_for_a_reload_that_cannot_work() {
    as_root(|| {
        let host = upgraded();
        host.chmod("usr/sbin/modprobe", 0o777);
        assert_mentions(repair(&host, "reload"), &["another user can write /usr/sbin/modprobe"]);
        assert_eq!(host.acts(), [""; 0]);

        host.chmod("usr/sbin/modprobe", 0o755);
        host.install_module_file(
            Host::KERNEL,
            "updates/dkms/nvidia.ko",
            &[&format!("version={DRIVER}")],
        );
        let unfit = format!("but the libraries are {NEW_DRIVER}");
        assert_mentions(
            repair(&host, "reload, reboot"),
            &[&unfit, "the next boot would be broken"],
        );
        assert_eq!(host.acts(), [""; 0]);

        let in_pod = idle(Host::empty());
        in_pod.add_gpus(&testbed::H100, 1).load_module(DRIVER);
        in_pod.install_libraries_in("run/nvidia/driver/usr/lib/x86_64-linux-gnu", NEW_DRIVER);
        assert_mentions(repair(&in_pod, "reload"), &["its operator's to reload"]);
        assert_eq!(in_pod.acts(), [""; 0]);
    });
}

#[test]
fn gaudis_main_module_goes_first_and_its_ports_come_up_again() {
    as_root(|| {
        let host = idle(Host::gaudi2(1, "1.16.0"));
        host.install_gaudi_software("1.21.0").write(".sim/on-disk", "1.21.0\n");
        host.install_module_file(Host::KERNEL, "updates/dkms/habanalabs.ko", &["version=1.21.0"]);
        let ports = format!("{}/net", Host::pci_dir(&host.gaudi(0).pci));
        host.write(&format!("{ports}/cabled/flags"), "0x1003\n")
            .write(&format!("{ports}/spare/flags"), "0x1002\n");
        host.install_script("usr/sbin/ip", "");
        let script = "opt/habanalabs/qual/gaudi2/bin/manage_network_ifs.sh";
        let plan =
            said(&allowing(host.install_script(script, ""), "reload"), &["repair", "--dry-run"]);
        assert_mentions(plan, &["manage_network_ifs.sh --up"]);

        repair(host.remove(script), "reload");
        let modules = ["habanalabs", "habanalabs_cn", "habanalabs_ib", "habanalabs_en"];
        let mut expected: Vec<_> = modules.map(|module| format!("rmmod {module}")).into();
        expected.extend(modules.iter().rev().map(|module| format!("modprobe {module}")));
        expected.push("ip link set dev cabled up".into());
        assert_eq!(host.acts(), expected);
    });
}

#[test]
fn amdgpu_is_reloaded_with_its_base_modules_once_the_one_on_disk_supports_the_required_rocm() {
    as_root(|| {
        let (host, old) = (idle(Host::mi300x(2)), "6.3.6");
        host.load_amdgpu(Some(old)).install_kernel(Host::KERNEL);
        host.start_services(&["gpuagent", "amd-metrics-exporter"]);
        for (module, holders) in
            [("amdttm", &["amdgpu"][..]), ("amdkcl", &["amdgpu", "amdttm"][..])]
        {
            host.write(&format!("sys/module/{module}/initstate"), "live\n");
            host.write(&format!("sys/module/{module}/refcnt"), format!("{}\n", holders.len()));
            for holder in holders {
                host.symlink(
                    &format!("sys/module/{module}/holders/{holder}"),
                    &format!("../../{holder}"),
                );
            }
        }
        let put_on_disk = |version: &str| {
            let modinfo = format!("version={version}");
            host.install_module_file(Host::KERNEL, "updates/dkms/amdgpu.ko", &[&modinfo]);
            host.write(".sim/on-disk", format!("{version}\n"));
        };
        let launch = allowing(&host, "reload").config("require: {rocm: 6.4}");
        let remedy = || launch.doctor().finding("RuntimeUnsupported")["remedy"].clone();

        put_on_disk(old);
        assert!(remedy().is_null());
        launch.run(&["repair"]);
        assert_eq!(host.acts(), [""; 0], "the same module would come back");

        put_on_disk("6.12.12");
        assert_eq!(remedy(), "reload");
        launch.doctor().says(&["modprobe -r amdgpu"]);
        assert_mentions(said(&launch, &["repair"]), &[": cured."]);
        // The real modprobe brings back the base modules that the new amdgpu needs.
        let expected = [
            "systemctl stop amd-metrics-exporter",
            "systemctl stop gpuagent",
            "rmmod amdgpu",
            "rmmod amdttm",
            "rmmod amdkcl",
            "modprobe amdgpu",
            "systemctl start gpuagent",
            "systemctl start amd-metrics-exporter",
        ];
        assert_eq!(host.acts(), expected);
        launch.doctor().assert("healthy", &[]);
    });
}
