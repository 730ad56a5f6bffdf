//! Real processes in a root of their own: `--pid`, and `doctor` from inside.

use std::process::Command;

use testbed::{
    DRIVER, Daemon, Host, LIBRARY_DIR, NEW_DRIVER, Output, Report, as_root, binary, command,
    eventually, furnish, succeed,
};

use crate::image::{COMPAT, Image, blames, says};

/// What the container toolkit adds for one card.
pub fn with_a_gpu(image: Image) -> Image {
    let image = image.libcuda(LIBRARY_DIR, DRIVER).file("dev/nvidia3", "");
    image.file("dev/nvidiactl", "").file("dev/nvidia-uvm", "")
}

pub fn start(image: &Image) -> Daemon {
    start_after(image, None)
}

/// `mount` is a shell line, whose mounts only the job sees.
pub fn start_after(image: &Image, mount: Option<&str>) -> Daemon {
    furnish(&image.root(), "/bin/sleep".as_ref(), "/sleep");
    let mut start = command("env");
    if let Some(mount) = mount {
        start.args([
            "unshare",
            "--mount",
            "sh",
            "-c",
            &format!("{mount} && exec env \"$@\""),
            "sh",
        ]);
    }
    start.arg("-i").args(&image.variables).args(["/usr/sbin/chroot", "--userspec=1000:1000"]);
    start.arg(image.root()).args(["/sleep", "600"]);
    let job = Daemon::spawn(start);
    let name = || std::fs::read_to_string(format!("/proc/{}/comm", job.pid())).unwrap();
    eventually("the job to start", || name() == "sleep\n");
    job
}

pub fn look(node: &Host, job: &Daemon, variables: &[&str]) -> Report {
    let pid = job.pid().to_string();
    let mut args = vec!["workload", "--json", "--pid", &pid];
    args.extend(variables.iter().flat_map(|variable| ["--env", variable]));
    let output = node.run(&args);
    assert!(!format!("{output:?}").contains("hunter2"), "a secret in {output:?}");
    output.report()
}

#[test]
fn a_process_loses_its_cards_to_its_environment_or_its_dev() {
    as_root(|| {
        let (node, code) = (Host::h100(4), "WorkloadDevicesHidden");
        let image = with_a_gpu(Image::cuda("12.4")).env("CUDA_VISIBLE_DEVICES=");
        let job = start(&image);
        blames(&look(&node, &job, &[]), "unhealthy", code, &["CUDA_VISIBLE_DEVICES= hides"]);
        let with = |list| look(&node, &job, &[&format!("CUDA_VISIBLE_DEVICES={list}")]);
        with("0").assert("healthy", &[]);
        blames(&with("3"), "unhealthy", code, &["count from 0"]);
        blames(&with("0,1"), "degraded", code, &[]);

        // The null device, which only root may open here.
        image.remove("dev/nvidiactl");
        succeed(
            command("mknod").arg("-m600").arg(image.path("dev/nvidiactl")).args(["c", "1", "3"]),
        );
        blames(&with("0"), "degraded", code, &["/dev/nvidiactl", "the user is 1000"]);
        image.remove("dev/nvidia3");
        blames(&with("0"), "unhealthy", code, &["/dev/nvidiaN", "nvidia.com/gpu"]);
        image.remove(&format!("{LIBRARY_DIR}/libcuda.so.1"));
        with("0").assert("unhealthy", &[code, "WorkloadLacksDriver"]);

        let refused =
            node.accelwatch().unprivileged().run(&["workload", "--pid", &job.pid().to_string()]);
        assert!(refused.code == 3 && refused.stderr.contains("as its user"), "{refused:?}");
    });
}

#[test]
fn a_process_with_no_runtime_in_sight_is_still_told_of_hidden_cards() {
    as_root(|| {
        let (node, image, code) = (Host::h100(1), Image::new(), "WorkloadDevicesHidden");
        let job = start(&image);
        says(look(&node, &job, &[]).assert("healthy", &[]), code, &["/dev/nvidiactl"]);
        let _image = with_a_gpu(image);
        blames(&look(&node, &job, &["CUDA_VISIBLE_DEVICES="]), "degraded", code, &["hides"]);
    });
}

#[test]
fn a_process_gets_the_libcuda_of_its_real_loader_cache() {
    as_root(|| {
        let (node, image) = (Host::h100(1), with_a_gpu(Image::cuda("12.1")));
        image.write("opt/old/libcuda.so.470.57.02", testbed::Library::cuda("470.57.02"));
        succeed(command("/sbin/ldconfig").arg("-r").arg(image.root()).arg("/opt/old"));
        let report = look(&node, &start(&image), &[]);
        blames(&report, "unhealthy", "WorkloadShadowsDriver", &["/opt/old", "ld.so.cache"]);
    });
}

#[test]
fn gaudi_and_amd_processes_need_their_device_files() {
    as_root(|| {
        for (node, wheel, files) in [
            (
                Host::gaudi2(1, "1.21.0"),
                "habana_torch_plugin-1.21.0.555",
                &["/dev/accel/accel0"][..],
            ),
            (Host::mi300x(1), "torch-2.7.0+rocm6.3", &["/dev/kfd", "/dev/dri/renderD128"]),
        ] {
            let image = Image::new().wheels(&[wheel]);
            let job = start(&image);
            blames(
                &look(&node, &job, &[]),
                "unhealthy",
                "WorkloadDevicesHidden",
                &[&files[0][..8]],
            );
            for file in files {
                image.write(file, "");
            }
            look(&node, &job, &[]).assert("healthy", &[]);
        }
    });
}

#[test]
fn a_mig_instance_is_no_amd_card() {
    as_root(|| {
        let image = Image::new().wheels(&["torch-2.7.0+rocm6.3"]);
        let image = image.file("dev/kfd", "").file("dev/dri/renderD128", "");
        let (node, job) = (Host::mi300x(1), start(&image));
        let with = |card| look(&node, &job, &[&format!("ROCR_VISIBLE_DEVICES={card}")]);
        with("GPU-4b2c1a9f8d3e6f7a").assert("healthy", &[]);
        blames(&with("MIG-4b2c1a9f"), "unhealthy", "WorkloadDevicesHidden", &["hides every card"]);
    });
}

/// `doctor` as an ordinary user, in new namespaces, with the simulated node as its own root.
fn doctor_inside(root: &Host, variables: &[(&str, &str)]) -> Report {
    let mut unshare = Command::new("unshare");
    unshare.args([
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "--setuid=1000",
        "--setgid=1000",
    ]);
    unshare.arg("--root").arg(root.root()).args(["/accelwatch", "doctor", "--json"]);
    Output::of(unshare.env_clear().envs(variables.iter().copied())).report()
}

#[test]
fn doctor_in_a_container_checks_it_and_does_not_blame_the_node_for_its_libraries() {
    as_root(|| {
        let root = Host::h100(2);
        furnish(&root.root(), &binary(), "/accelwatch");
        root.mkdir("proc").write("dev/null", "").chmod("dev/null", 0o666);
        root.write("usr/local/cuda/version.json", r#"{"cuda": {"version": "12.1.0"}}"#);
        root.write(&format!("{COMPAT}/libcuda.so.530.30.02"), "library");
        root.symlink(&format!("{COMPAT}/libcuda.so.1"), "libcuda.so.530.30.02");
        let in_a_pod = ("KUBERNETES_SERVICE_HOST", "192.0.2.1");

        // It was given one of the node's two cards.
        root.nvml().set("devices", root.gpu(0).pci);
        assert!(doctor_inside(&root, &[in_a_pod]).assert("healthy", &[]).has("WorkloadRuntime"));
        let shadowed = doctor_inside(&root, &[in_a_pod, ("LD_LIBRARY_PATH", COMPAT)]);
        blames(&shadowed, "unhealthy", "WorkloadShadowsDriver", &[COMPAT]);

        root.install_libraries(NEW_DRIVER);
        let baked_in = doctor_inside(&root, &[in_a_pod]);
        assert!(baked_in.has("WorkloadShadowsDriver") && !baked_in.has("DriverLibraryMismatch"));
        assert!(baked_in.findings().iter().all(|it| it["blame"] != "node"), "{baked_in:?}");
        assert!(doctor_inside(&root, &[]).has("DriverLibraryMismatch"), "no container's mark");
        root.write(".dockerenv", "");
        assert!(
            root.accelwatch().env(in_a_pod.0, in_a_pod.1).doctor().has("DriverLibraryMismatch")
        );

        root.unload_module();
        let report = doctor_inside(&root, &[]);
        assert_eq!(report.finding("DriverNotLoaded")["blame"], "node");
    });
}
