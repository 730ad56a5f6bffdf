//! What `scripts/build-packages` packs. The .deb is installed in the guest: see tests/guest/package.rs.

use std::fs;

use testbed::{
    Host, Output, as_root, assert_mentions, binary, build_package, command, furnish,
    release_binary, repository, scratch, succeed, tool,
};

use crate::release::assert_works;

#[test]
fn the_rpm_holds_a_working_program_its_unit_its_settings_and_its_scripts() {
    let (folder, rpm) = (scratch(), tool("rpm"));
    let package = build_package("rpm", folder.path());
    let query = |what: &[&str]| {
        let mut query = command(&rpm);
        query.arg("--dbpath").arg(folder.path().join("database"));
        succeed(query.args(["--query", "--package"]).args(what).arg(&package))
    };
    assert_eq!(query(&["--queryformat", "%{VERSION}"]), env!("CARGO_PKG_VERSION"));
    let files = "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES} %{FILEFLAGS:fflags}\n]";
    assert_mentions(
        query(&["--queryformat", files]),
        &[
            // The flags stand for `%config(noreplace)`, with which an upgrade keeps an edited file.
            "-rw-r--r-- root /etc/accelwatch/config.yaml cn\n",
            "-rwxr-xr-x root /usr/bin/accelwatch ",
            "-rwxr-xr-x root /usr/share/accelwatch/slurm/accelwatch-hook ",
            "/usr/share/man/man1/accelwatch-doctor.1.gz",
            "/usr/share/bash-completion/completions/accelwatch",
            "/usr/share/fish/vendor_completions.d/accelwatch.fish",
            "/usr/share/zsh/site-functions/_accelwatch",
        ],
    );

    // The guest runs these functions for the .deb. rpm must not have taken any of their text for a macro.
    let hooks = fs::read_to_string(repository("deploy/packages/hooks.sh")).unwrap();
    for (tag, call) in
        [("POSTIN", "after_install"), ("PREUN", "before_removal"), ("POSTUN", "reload_units")]
    {
        let script = query(&["--queryformat", &format!("%{{{tag}}}")]);
        assert_mentions(script.split_once(&hooks).expect(tag).1, &[call]);
        succeed(command("sh").args(["-n", "-c", &script]));
    }

    let unpack = r#"HOME=$PWD rpm2archive -n - <"$0" | tar --extract"#;
    succeed(command("sh").args(["-c", unpack]).arg(&package).current_dir(&folder));
    assert_works(folder.path().join("usr/bin/accelwatch"));
    for file in ["lib/systemd/system/accelwatch.service", "share/accelwatch/slurm/accelwatch-hook"]
    {
        let text = fs::read_to_string(folder.path().join("usr").join(file)).unwrap();
        assert!(text.contains("/usr/bin/accelwatch ") && !text.contains("/usr/local"), "{text}");
    }
}

/// rpm runs the scripts in a root of its own, where `systemctl` only notes its calls.
#[test]
fn rpm_starts_nothing_at_first_restarts_at_an_upgrade_and_stops_only_at_the_removal() {
    as_root(|| {
        let (host, folder) = (Host::empty(), scratch());
        let package = build_package("rpm", folder.path());
        let package = package.to_str().unwrap();
        // For the libraries that the packaged program needs.
        furnish(&host.root(), &release_binary(), "opt/unused");
        let systemctl = r#"case $* in *is-*) [ -e /run/started ] ;; esac"#;
        host.install_repair_stand_ins().install_script("usr/bin/systemctl", systemctl);
        let rpm = |arguments: &[&str]| {
            host.write(".sim/acts", "");
            let mut rpm = command(tool("rpm"));
            rpm.args(["--nodeps", "--dbpath", "/var/lib/rpm", "--root"]).arg(host.root());
            let output = Output::of(rpm.args(arguments));
            assert!(output.code == 0 && !output.stderr.contains("scriptlet"), "{output:?}");
            let acts = host.acts().into_iter().filter(|act| !act.contains(" is-"));
            (output.stderr, acts.map(|act| act.replace("systemctl ", "")).collect::<Vec<_>>())
        };

        let (said, acts) = rpm(&["--install", package]);
        assert_mentions(said, &["enable --now"]);
        assert_eq!(acts, ["daemon-reload"]);

        let (settings, edited) = ("etc/accelwatch/config.yaml", "interval: 7s\n");
        host.write("run/started", "").write(settings, edited);
        let (_, acts) = rpm(&["--reinstall", package]);
        assert_eq!(acts, ["daemon-reload", "try-restart accelwatch.service"]);
        assert_eq!(host.read(settings), edited);

        let (said, acts) = rpm(&["--erase", "accelwatch"]);
        assert_mentions(said, &["stays out of service"]);
        let disable = "--quiet --no-reload disable accelwatch.service";
        assert_eq!(acts, ["stop accelwatch.service", disable, "daemon-reload"]);
        assert_eq!(host.read(&format!("{settings}.rpmsave")), edited);
        assert!(!host.path("usr/bin/accelwatch").exists());
    });
}

#[test]
fn man_shows_each_page_without_a_warning() {
    let pages: Vec<_> = fs::read_dir(repository("deploy/packages/man")).unwrap().collect();
    assert!(pages.len() > 1);
    for page in pages {
        let page = page.unwrap().path();
        let mut man = command(tool("man"));
        man.env("LC_ALL", "C.UTF-8").env("MANWIDTH", "80");
        let output = Output::of(man.args(["--warnings=w", "--local-file"]).arg(&page));
        assert_eq!((output.code, output.stderr.as_str()), (0, ""), "{page:?}");
        assert_mentions(output.stdout, &["SYNOPSIS", "--state-dir"]);
    }
}

#[test]
fn the_settings_file_is_valid_as_it_comes_and_with_its_examples_turned_on() {
    let text = fs::read_to_string(repository("deploy/packages/config.yaml")).unwrap();
    // Prose has one space after its `#`, and an example has none or the two of its indent.
    let examples = text
        .lines()
        .skip_while(|line| !line.is_empty())
        .filter(|it| !it.starts_with("# ") || it.starts_with("#  "));
    let turned_on: Vec<_> = examples.map(|line| line.trim_start_matches('#')).collect();
    let host = Host::empty();
    for (text, has_examples) in [(text.clone(), false), (turned_on.join("\n"), true)] {
        let file = host.beside("packaged.yaml");
        fs::write(&file, text).unwrap();
        let shown = succeed(command(binary()).arg("config").arg(file));
        assert_eq!(shown.contains("gpu-17"), has_examples, "{shown}");
    }
}

#[test]
fn another_program_is_not_packed() {
    tool("dpkg-deb");
    let mut script = command(repository("scripts/build-packages"));
    let output = Output::of(script.args(["deb", "--binary", "/bin/true"]));
    assert_eq!(output.code, 2);
    assert_mentions(output.stderr, &["is not accelwatch"]);
}
