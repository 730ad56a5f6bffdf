//! No GPU runs the kernels here, so NVIDIA's own header and assembler check what they can.

use std::{collections::BTreeSet, fs};

use testbed::{command, fetched, repository, succeed};

const FOLDER: &str = "src/vendors/nvidia/self_test";

#[test]
fn the_committed_ptx_is_current_and_assembles_for_volta_to_blackwell() {
    fetched("kernel-tools");
    succeed(command(repository("scripts/build-kernels")).arg("--check"));
}

/// How a parameter of the binding is passed: its width, or 100 and the width of what it points to.
fn shape(rust: &str) -> &'static str {
    match rust.trim() {
        "c_int" | "c_uint" => "4",
        "Address" | "usize" => "8",
        "*mut c_int" | "*mut f32" => "104",
        "*mut usize" | "*mut Address" | "*mut Handle" | "*mut *mut c_void" => "108",
        "*const c_char" => "101",
        "Handle" | "*mut c_void" | "*const c_void" => "100",
        other => panic!("a new type: {other}"),
    }
}

/// The same for a parameter in cuda.h.
fn shape_in_c(parameter: &str) -> &'static str {
    let (kind, _) = parameter.trim().rsplit_once([' ', '*']).unwrap();
    let kind = kind.replace(['*', ' '], "").replace("const", "");
    let is_handle =
        ["CUcontext", "CUmodule", "CUfunction", "CUevent", "CUstream"].contains(&&*kind);
    match (&*kind, parameter.matches('*').count() + usize::from(is_handle)) {
        (_, 2) | ("CUdeviceptr" | "size_t", 1) => "108",
        ("CUdeviceptr" | "size_t", _) => "8",
        ("char", 1) => "101",
        ("int" | "float" | "CUdevice", 1) => "104",
        (_, 1) => "100",
        _ => "4",
    }
}

#[test]
fn each_call_and_number_is_that_of_cuda_h() {
    let binding = fs::read_to_string(repository(&format!("{FOLDER}/driver.rs"))).unwrap();
    let (_, calls) = binding.split_once("\nfunctions! {").unwrap();
    let calls: Vec<_> = calls.split_once("\n}").unwrap().0.split_terminator(';').collect();
    assert!(calls.len() > 20);
    for folder in ["cu11/nvidia/cuda_runtime", "cu12/nvidia/cuda_runtime"] {
        let path = fetched(&format!("wheels/nvidia-cuda-runtime-{folder}/include/cuda.h"));
        let header = succeed(command("gcc").args(["-E", "-P"]).arg(&path));
        for (name, own) in calls.iter().map(|call| call.trim().split_once('(').unwrap()) {
            let (_, theirs) = header.split_once(&format!(" {name}(")).expect(name);
            let theirs = theirs.split_once(')').unwrap().0.replace('\n', " ");
            let own = own.trim_end_matches(')').split(',').map(shape);
            assert_eq!(
                Vec::from_iter(own),
                Vec::from_iter(theirs.split(',').map(shape_in_c)),
                "{name}"
            );
        }
        let value_of = |text: &str, name: &str| {
            let (_, rest) = text.split_once(name).expect(name).1.split_once('=').unwrap();
            let number = rest.split([',', ';']).next().unwrap().trim();
            number.trim_start_matches("0x").parse::<u32>().unwrap()
        };
        for (own, theirs) in [
            ("MultiprocessorCount", "ATTRIBUTE_MULTIPROCESSOR_COUNT"),
            ("Integrated", "ATTRIBUTE_INTEGRATED"),
            ("MemoryClockKilohertz", "ATTRIBUTE_MEMORY_CLOCK_RATE"),
            ("MemoryBusBits", "ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH"),
            ("ComputeMajor", "ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR"),
            ("ComputeMinor", "ATTRIBUTE_COMPUTE_CAPABILITY_MINOR"),
            ("EVENT_BLOCKING_SYNC", "CU_EVENT_BLOCKING_SYNC"),
            ("P2P_NATIVE_ATOMIC_SUPPORTED", "P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED"),
            ("OUT_OF_MEMORY", "CUDA_ERROR_OUT_OF_MEMORY"),
        ] {
            assert_eq!(value_of(&binding, own), value_of(&header, theirs), "{own}");
        }
    }
}

#[test]
fn the_real_libcuda_has_each_call() {
    let library = fetched("debian/usr/lib/x86_64-linux-gnu/nvidia/current/libcuda.so.1");
    let symbols = succeed(command("nm").args(["-D", "--defined-only", "-j"]).arg(library));
    let symbols: BTreeSet<_> = symbols.lines().collect();
    let binding = fs::read_to_string(repository(&format!("{FOLDER}/driver.rs"))).unwrap();
    let calls = binding.lines().filter_map(|line| line.strip_prefix("    cu")?.split_once('('));
    assert!(calls.clone().count() > 20, "the binding's calls were not found");
    let missing: Vec<_> =
        calls.filter(|(name, _)| !symbols.contains(&*format!("cu{name}"))).collect();
    assert_eq!(missing, []);
}
