//! Slurm's hooks answer for the node as it is now, with or without an agent.

use testbed::{Fault, Host, Launch, Output, assert_mentions, eventually_some};

use crate::check_in_time;

const HEALTH_CHECK: &str = "";
const PROLOG: &str = "prolog_slurmd";
const EPILOG: &str = "epilog_slurmd";
const GSP_TIMEOUT: &str = "Timeout waiting for RPC from GSP!";

fn hook(launch: &Launch, context: &str) -> Output {
    let launch = launch.clone().env("SLURM_SCRIPT_CONTEXT", context);
    eventually_some("an answer in time", || check_in_time(&launch, &["check", "--for", "slurm"]))
}

#[test]
fn without_an_agent_a_fault_between_two_hooks_counts_until_it_is_cleared() {
    let host = Host::h100(1);
    let launch = host.accelwatch();
    assert_eq!(hook(&launch, PROLOG).code, 0);
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    let epilog = hook(&launch, EPILOG);
    assert_eq!(epilog.code, 1);
    assert_mentions(epilog.stdout, &["DeviceFault", "Xid 119"]);

    host.wrap_kernel_log();
    assert_eq!(hook(&launch, HEALTH_CHECK).code, 1);
    host.doctor().assert("unhealthy", &["DeviceFault"]).says(&["Xid 119", "reset"]);
    assert_eq!(host.run(&["clear"]).code, 0);
    assert_eq!(hook(&launch, HEALTH_CHECK).code, 0);
}

#[test]
fn a_fault_from_before_the_first_hook_and_a_jobs_own_mistake_drain_nothing() {
    let host = Host::h100(1);
    let launch = host.accelwatch();
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    assert_eq!(hook(&launch, PROLOG).code, 0);
    host.gpu(0).log_xid(13, "Graphics SM Warp Exception");
    assert_eq!(hook(&launch, EPILOG).code, 0);
}

#[test]
fn a_reboot_ends_what_the_hooks_remember_of_a_gpu_that_needed_a_reset() {
    let host = Host::h100(1);
    let launch = host.accelwatch();
    hook(&launch, PROLOG);
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    assert_eq!(hook(&launch, EPILOG).code, 1);
    host.reboot();
    assert_eq!(hook(&launch, HEALTH_CHECK).code, 0);
}

#[test]
fn beside_an_agent_the_health_check_and_the_epilog_try_cuda_and_tell_the_agent() {
    for context in [HEALTH_CHECK, EPILOG] {
        let host = Host::h100(1);
        let agent = host.agent("");
        let launch = host.accelwatch().config(&format!("listen: {}", agent.address));
        assert_eq!(hook(&launch, context).code, 0);

        host.cuda().fault_in("cuInit", Fault::Fail(999));
        assert_eq!(hook(&launch, PROLOG).code, 0, "a job does not wait for CUDA to start");
        let answer = hook(&launch, context);
        assert_eq!(answer.code, 1);
        assert_mentions(answer.stdout, &["RuntimeInitFailed", "999"]);
        assert_mentions(&agent.await_finding("RuntimeInitFailed")["fix"], &["nvidia_uvm"]);

        host.cuda().heal();
        agent.await_verdict("healthy");
    }
}
