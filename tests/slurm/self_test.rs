//! The agent tests its node before it resumes it, and drains it for a periodic test.

use testbed::{Fault, Host, NEW_DRIVER, eventually, inside};

use crate::slurm::{await_our_drain, await_service, drain, with_slurm};

#[test]
fn a_periodic_test_drains_the_node_and_a_failure_before_a_release_keeps_it_drained() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(2).with_processes();
        let await_reason = |code| eventually(code, || drain().is_some_and(|it| it.contains(code)));
        host.cuda().fault_in("kernel.fill", Fault::Hang);
        let settings = "slurm: {node_name: bed}\nprobe_timeout: 5m\n\
                        test: {when: [release], every: 5m, length: 10ms}";
        let launch = with_slurm(&host);
        let _agent = launch.config(settings).start();
        await_reason("SelfTestPending");
        host.cuda().heal();
        await_service();

        host.gpu(1).set("bad_sm", 0);
        host.install_libraries(NEW_DRIVER);
        await_our_drain();
        host.load_module(NEW_DRIVER);
        await_reason("SelfTestWrongBits");
    });
}
