//! The rules between amdgpu, KFD and ROCm.

use super::{
    details, kfd, operator,
    tables::{self, Driver},
};
use crate::{
    model::{
        Blame, Code, Component, Delay, Device, Finding, Proof, Raised, Remedy, Severity, Stack,
        Version,
        codes::{DRIVER_LIBRARY_MISMATCH, DRIVER_NOT_LOADED, RUNTIME_UNSUPPORTED},
        start::Failed,
    },
    vendors::{
        Context,
        amd::{FACTS, VENDOR},
        releases::{RELEASE_UNKNOWN, advise_on_reboot},
    },
};

const COMPUTE_DEVICE_MISSING: Code = "ComputeDeviceMissing";

pub fn judge(stack: &Stack, context: &Context) -> Vec<Raised> {
    if context.snapshot.own_accelerators_of(VENDOR).next().is_none() {
        return Vec::new();
    }
    if !stack.installed.module_loaded {
        return Vec::from_iter(modeset_off(stack, context));
    }
    let release = required(stack, context)
        .or_else(|| refused(stack, context))
        .or_else(|| installed(stack))
        .or_else(|| not_compared(stack, context));
    let findings =
        compute_device(stack).into_iter().chain(not_in_kfd(stack, context)).chain(release);
    findings.map(|finding| finding.vendor(VENDOR).until(Proof::StackRead)).collect()
}

/// Only `require` counts: outside AMD's range the host's own ROCm is untested, not broken.
pub fn incompatibility(module: &str, context: &Context) -> Option<String> {
    let rocm = context.require.runtime(&FACTS)?;
    let driver = Driver::from_module(module).filter(|driver| driver.fits(rocm) == Some(false))?;
    Some(format!("it supports {} and require.rocm is {rocm}", driver.range()))
}

/// amdgpu then refuses to load, and logs nothing. Installers leave the option on many servers.
fn modeset_off(stack: &Stack, context: &Context) -> Option<Raised> {
    let has_logged_a_cause =
        context.snapshot.history.starts.failure(VENDOR, Failed::Module).is_some();
    let message = "the amdgpu kernel module is not loaded, and `nomodeset` forbids it to";
    let fix = "Take `nomodeset` off the kernel's command line, then boot with the new line.";
    (details(stack)?.is_modeset_off && !has_logged_a_cause).then(|| {
        Finding::critical(DRIVER_NOT_LOADED, message)
            .vendor(VENDOR)
            .evidence(["/proc/cmdline has nomodeset", "/sys/module/amdgpu shows no live module"])
            .fix(fix)
            .explains(&[DRIVER_NOT_LOADED])
            .delay(Delay::DriverGrace)
            .until(Proof::StackRead)
    })
}

fn compute_device(stack: &Stack) -> Option<Finding> {
    details(stack)?.kfd_missing.then(|| {
        Finding::critical(COMPUTE_DEVICE_MISSING, "amdgpu is loaded, but /dev/kfd is missing, so no ROCm job can start")
            .evidence([format!("{} does not exist", kfd::DEVICE)])
            .fix("Reload amdgpu or reboot. If it is still missing, this amdgpu was built without KFD (CONFIG_HSA_AMD): install amdgpu-dkms.")
    })
}

/// KFD refuses some cards that amdgpu drives. Their sensors read as usual, and ROCm does not see them.
fn not_in_kfd(stack: &Stack, context: &Context) -> Option<Finding> {
    let unlisted = &details(stack).filter(|details| !details.kfd_missing)?.not_in_kfd;
    let is_unlisted = |card: &&Device| unlisted.contains(&card.address());
    let cards: Vec<_> = context.snapshot.own_accelerators_of(VENDOR).filter(is_unlisted).collect();
    let first = cards.first()?;
    let may_be_for_screens = cards.iter().all(|card| tables::is_radeon(&card.pci))
        && context.snapshot.own_accelerators().count() > cards.len();
    let addresses: Vec<_> = cards.iter().map(|card| card.address().to_string()).collect();
    let message = format!("amdgpu drives {}, but no ROCm job can use it", addresses.join(", "));
    let fix = "`dmesg | grep kfd` says why. For \"PCI rejects atomics\", use a slot that leads straight \
               to the processor, or have the hypervisor pass PCIe atomics on. For \"not supported in \
               kfd\", install an amdgpu-dkms that knows the card.";
    let finding = match may_be_for_screens {
        true => Finding::warning(COMPUTE_DEVICE_MISSING, message),
        // A change of partitions takes a card off the list for a moment.
        false => Finding::critical(COMPUTE_DEVICE_MISSING, message).delay(Delay::DriverGrace),
    };
    let finding = if cards.len() == 1 { finding.on(first) } else { finding };
    let evidence = addresses.iter().map(|it| format!("{} does not list {it}", kfd::NODES));
    Some(finding.evidence(evidence).fix(fix))
}

fn required(stack: &Stack, context: &Context) -> Option<Finding> {
    let rocm = context.require.runtime(&FACTS)?;
    let finding = outside_range(stack, Severity::Critical, "required", rocm)?;
    let (finding, release) =
        (finding.evidence([format!("require.rocm is {rocm}")]), rocm.release());
    let finding = if would_reload_fit(stack, context, rocm) {
        finding.remedy(Remedy::Reload).fix(format!(
            "The running kernel's module on disk supports ROCm {release}. To load it, run \
             `modprobe -r amdgpu && modprobe amdgpu` while no job runs."
        ))
    } else {
        finding.fix(format!(
            "Install an amdgpu-dkms that supports ROCm {release} and reboot, or change require.rocm."
        ))
    };
    Some(advise_on_reboot(finding, stack, context))
}

/// Whether the running kernel has a module on disk that is known to support `rocm`. Where an
/// operator brings the driver, that module is not the one that would be loaded.
fn would_reload_fit(stack: &Stack, context: &Context, rocm: &Version) -> bool {
    let kernel = context.snapshot.system.kernel.as_ref();
    let outlook = stack.installed.next_boot.iter().find(|it| Some(&it.kernel) == kernel);
    let on_disk = outlook.and_then(|it| Driver::from_module(it.module.value()?.version.as_ref()?));
    operator::driver_pod(context).is_none()
        && on_disk.is_some_and(|driver| driver.fits(rocm) == Some(true))
}

fn installed(stack: &Stack) -> Option<Finding> {
    let rocm = version(stack, Component::RUNTIME)?;
    let finding = outside_range(stack, Severity::Warning, "installed", &rocm)?;
    Some(finding.fix(format!(
        "Install an amdgpu-dkms that supports ROCm {} and reboot, or a ROCm in the driver's range. \
         Containers that bring their own ROCm are not affected.",
        rocm.release()
    )))
}

fn outside_range(stack: &Stack, severity: Severity, role: &str, rocm: &Version) -> Option<Finding> {
    let driver = Driver::of(stack).filter(|driver| driver.fits(rocm) == Some(false))?;
    let message = format!(
        "the {role} ROCm {rocm} is not supported by {driver}, for which AMD lists {}",
        driver.range()
    );
    Some(Finding::new(RUNTIME_UNSUPPORTED, severity, message).evidence(evidence(stack)))
}

fn refused(stack: &Stack, context: &Context) -> Option<Finding> {
    let module = version(stack, Component::DRIVER)?;
    let runtimes = [version(stack, Component::RUNTIME), context.require.runtime(&FACTS).cloned()];
    let (card, rocm) = runtimes.iter().flatten().find_map(|rocm| {
        let mut cards = context.snapshot.own_accelerators_of(VENDOR);
        Some((cards.find(|card| tables::runtime_refuses(&card.pci, &module, rocm))?, rocm))
    })?;
    let message = format!("ROCm {rocm} refuses to use a Vega 20 card under amdgpu {module}");
    let finding = Finding::critical(DRIVER_LIBRARY_MISMATCH, message).evidence(evidence(stack));
    let finding = finding.evidence([format!(
        "{} is a Vega 20, device {:#06x}",
        card.address(),
        card.pci.device_id
    )]);
    Some(finding.fix("Upgrade amdgpu to the driver of ROCm 4.1 or later, and reboot."))
}

/// Says why a comparison that the admin would expect was not made.
fn not_compared(stack: &Stack, context: &Context) -> Option<Finding> {
    let rocm =
        context.require.runtime(&FACTS).cloned().or_else(|| version(stack, Component::RUNTIME));
    let reason = match (rocm, Driver::of(stack), stack.component(Component::DRIVER)) {
        (None, ..) => details(stack)?.rocm_failure.clone()?,
        (Some(_), _, None) => {
            "/sys/module/amdgpu/version is absent, as with the kernel's own driver".into()
        }
        (Some(_), None, Some(module)) => {
            format!("module {} is not in the table of releases", module.version)
        }
        (Some(rocm), Some(driver), _) if driver.fits(&rocm).is_none() => {
            format!("the table of releases does not cover ROCm {rocm} on {driver}")
        }
        _ => return None,
    };
    let finding =
        Finding::info(RELEASE_UNKNOWN, "whether amdgpu supports this node's ROCm cannot be told");
    Some(
        finding
            .blame(Blame::Agent)
            .evidence([reason])
            .fix("Look the pair up in AMD's compatibility matrix."),
    )
}

fn version(stack: &Stack, component: &str) -> Option<Version> {
    Version::leading(&stack.component(component)?.version)
}

fn evidence(stack: &Stack) -> impl Iterator<Item = String> {
    let names = [Component::DRIVER, Component::RUNTIME].into_iter();
    names.filter_map(|name| stack.component(name)).map(Component::evidence)
}
