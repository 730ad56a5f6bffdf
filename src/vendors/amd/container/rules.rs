//! A ROCm runtime against the node's driver and cards. Pure.

use super::{Check, target_override};
use crate::{
    model::{
        Finding, Severity, Stack,
        codes::{WORKLOAD_CARD_UNSUPPORTED, WORKLOAD_DRIVER_SKEW},
    },
    vendors::{
        amd::{VENDOR, gfx_targets, tables::Driver},
        container::{Runtime, WorkloadContext, workload_fault},
    },
};

pub fn judge(context: &WorkloadContext, check: &Check) -> Vec<Finding> {
    let Some(stack) = context.snapshot.stack(VENDOR) else { return Vec::new() };
    context.judge_each_runtime(VENDOR, |runtime| {
        driver_skew(stack, runtime)
            .into_iter()
            .chain(against_cards(context, check, stack, runtime))
            .collect()
    })
}

pub fn names_a_card(entry: &str, context: &WorkloadContext) -> bool {
    match entry.parse::<usize>() {
        // One card can have several partitions, and only a running container shows how many.
        Ok(_) if context.cards_in_container(VENDOR).is_none() => true,
        Ok(index) => index < context.cards_within_reach(VENDOR),
        // Names by UUID are not checked against the node's cards.
        Err(_) => entry.starts_with("GPU-"),
    }
}

/// What lies outside AMD's matrix is untested, not known to be broken.
fn driver_skew(stack: &Stack, runtime: &Runtime) -> Option<Finding> {
    let is_exact = runtime.version.parts().count() > 1;
    let driver =
        Driver::of(stack).filter(|it| is_exact && it.fits(&runtime.version) == Some(false))?;
    let message = format!("AMD does not support {} on {driver}", runtime.title());
    Some(
        workload_fault(WORKLOAD_DRIVER_SKEW, Severity::Warning, message)
            .evidence([format!("{driver} supports {}", driver.range())])
            .fix(format!("Use an image with {}, or a node with another driver.", driver.range())),
    )
}

fn against_cards(
    context: &WorkloadContext,
    check: &Check,
    stack: &Stack,
    runtime: &Runtime,
) -> Option<Finding> {
    let cards = gfx_targets(stack);
    if let Some(finding) = target_override::judge(context, cards) {
        return Some(finding);
    }
    let built = check.built_targets.get(&runtime.home).filter(|it| !it.is_empty())?;
    let is_overridden = target_override::target(context).is_some();
    let card =
        cards.first().filter(|_| !is_overridden && !cards.iter().any(|it| built.contains(it)))?;
    let message = format!("this build of {} has no kernels for the node's {card}", runtime.title());
    Some(
        workload_fault(WORKLOAD_CARD_UNSUPPORTED, Severity::Critical, message)
            .evidence([format!("its rocBLAS has kernels for {}", built.join(", "))])
            .fix(format!("Use a ROCm build that supports {card}.")),
    )
}
