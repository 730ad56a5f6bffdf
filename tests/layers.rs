//! The folders of `src` import in one direction only, and only a vendor's own folder names it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};

/// A folder may import from those before it in this list, but not from one in the same inner list.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["host"],
    &["store", "config"],
    &["vendors"],
    &["collect"],
    &["judge"],
    &["act"],
    &["outputs", "workload"],
    &["agent"],
    &["commands"],
    &["fuzz"],
];
/// The judge is pure, so it must not reach these either.
const IMPURE: [&str; 7] = ["collect", "host", "fs", "tokio", "Instant", "thread", "tracing"];
/// Nor may it call these, although it may use their types.
const IMPURE_CALLS: [&str; 5] =
    ["Timestamp::now", "Zoned::now", "SystemTime::now", "store::read", "store::write"];

fn layer_of(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&folder))
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// Every path in the code, such as `crate::model::Finding`, with `use` trees spelled out.
fn paths_in(code: TokenStream, prefix: &[String]) -> Vec<Vec<String>> {
    let (mut found, mut path, mut colons) = (Vec::new(), prefix.to_vec(), 0);
    for token in code {
        if matches!(&token, TokenTree::Punct(it) if it.as_char() == ':') {
            colons += 1;
            continue;
        }
        if std::mem::take(&mut colons) != 2 {
            found.push(std::mem::replace(&mut path, prefix.to_vec()));
        }
        match token {
            TokenTree::Ident(name) => path.push(name.to_string()),
            TokenTree::Group(group) => found.extend(paths_in(group.stream(), &path)),
            _ => {}
        }
    }
    found.push(path);
    found
}

/// What is wrong with the file `name`, given relative to `src`.
fn violations(name: &str, text: &str, vendors: &[String]) -> Vec<String> {
    let modules: Vec<_> =
        name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
    let own_layer = layer_of(modules[0]).unwrap_or_else(|| panic!("{name} is in no layer"));
    let is_test = modules.iter().any(|it| ["tests", "simulation", "fuzz"].contains(it));
    // Unit tests stand at the end of their file. They may use a real vendor as their example.
    let product =
        if is_test { "" } else { text.split("#[cfg(test)]\nmod tests {").next().unwrap() };
    let mut wrong = Vec::new();
    for path in paths_in(product.parse().unwrap(), &[]) {
        let supers = path.iter().take_while(|part| *part == "super").count();
        let from_root: Vec<_> = match path.first().map(String::as_str) {
            Some("crate") => path[1..].iter().map(String::as_str).collect(),
            Some("super") => modules[..modules.len().saturating_sub(supers)]
                .iter()
                .copied()
                .chain(path[supers..].iter().map(String::as_str))
                .collect(),
            _ => Vec::new(),
        };
        if let Some(folder) = from_root.first().filter(|folder| **folder != modules[0])
            && layer_of(folder).is_some_and(|layer| layer >= own_layer)
        {
            wrong.push(format!("{name} imports {folder}, which does not come before it"));
        }
        let is_foreign =
            |vendor: &&String| modules != ["vendors"] && !modules.starts_with(&["vendors", vendor]);
        let names =
            |vendor: &&String| path.iter().any(|part| part.to_lowercase().contains(*vendor));
        if let Some(vendor) = vendors.iter().filter(is_foreign).find(names) {
            wrong.push(format!("{name} names the vendor {vendor}"));
        }
        if modules[0] == "judge" && path.len() > 1 {
            let impure = path.iter().find(|part| IMPURE.contains(&part.as_str()));
            let is_impure_call = IMPURE_CALLS.iter().any(|call| path.join("::").ends_with(call));
            wrong.extend(
                (impure.is_some() || is_impure_call)
                    .then(|| format!("{name} uses {}", path.join("::"))),
            );
        }
    }
    wrong.sort();
    wrong.dedup();
    wrong
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The folders that hold a back end.
fn vendors() -> Vec<String> {
    let folders = fs::read_dir(source().join("vendors")).unwrap().map(|entry| entry.unwrap());
    let is_back_end = |folder: &fs::DirEntry| {
        fs::read_to_string(folder.path().join("mod.rs"))
            .is_ok_and(|it| it.contains("impl Backend for"))
    };
    folders.filter(is_back_end).map(|folder| folder.file_name().into_string().unwrap()).collect()
}

#[test]
fn imports_point_one_way() {
    let (source, vendors) = (source(), vendors());
    assert!(vendors.len() >= 3, "{vendors:?}");
    let mut wrong = Vec::new();
    for file in rust_files(&source) {
        let name = file.strip_prefix(&source).unwrap().to_str().unwrap();
        if !["lib.rs", "main.rs"].contains(&name) {
            wrong.extend(violations(name, &fs::read_to_string(&file).unwrap(), &vendors));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_way_of_writing_a_back_edge_is_caught() {
    for (name, code, is_wrong) in [
        ("judge/rules/x.rs", "use crate::{model::{A, B}, vendors::Context};", false),
        ("judge/rules/x.rs", "use crate::{model::A, act::{B, C}};", true),
        ("model/x.rs", "fn f() { g(crate::config::load()) }", true),
        ("collect/mod.rs", "use super::judge::assess;", true),
        ("collect/child/x.rs", "use super::super::probes;", false),
        ("collect/child/x.rs", "use super::super::super::{agent, model};", true),
        ("outputs/x.rs", "use crate::workload;", true),
        ("act/x.rs", "fn f() { vendors::nvidia::g() }", true),
        ("vendors/amd/x.rs", "use crate::vendors::nvidia::X;", true),
        ("vendors/amd/x.rs", "use crate::vendors::amd::X; // Unlike crate::judge.", false),
        ("judge/x.rs", "fn f() { jiff::Timestamp::now() }", true),
        ("judge/x.rs", "use std::fs;", true),
        ("judge/x.rs", "fn f() { store::read(path) }", true),
        ("judge/x.rs", "const FORMAT: store::Format = store::Format::with_steps(&[]);", false),
    ] {
        assert_eq!(!violations(name, code, &vendors()).is_empty(), is_wrong, "{name}: {code}");
    }
}
