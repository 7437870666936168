//! Ctrl-C, kills, a full disk and a lost device.

use std::{
    cell::Cell,
    process::{Child, Stdio},
    time::Duration,
};

use gvae::{
    Error, ErrorKind,
    detector::{Detector, Folders, Options},
    gpu::Gpu,
    methods::Session,
    progress::Progress,
};
use rand::RngExt;

use crate::{
    fixtures::fixture,
    support::{TINY, Workspace},
};

fn start(here: &Workspace, line: &str) -> Child {
    here.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Does something once training is in the middle of a phase.
struct Saboteur<F> {
    phase: &'static str,
    armed: Cell<bool>,
    act: F,
}

impl<F: Fn() -> gvae::Result<()>> Progress for Saboteur<F> {
    fn begin(&self, label: &str, _: usize) {
        self.armed.set(label.starts_with(self.phase));
    }

    fn advance(&self, _: usize) -> gvae::Result<()> {
        if self.armed.get() { (self.act)() } else { Ok(()) }
    }
}

#[test]
fn resuming_after_a_stop_or_a_lost_device_gives_the_same_bits() {
    let here = Workspace::with_parts(32);
    let train = format!("train --normal good --abnormal bad --steps 40 {TINY}");
    here.ok(&format!("{train} --out unbroken"));
    for (phase, lose_device) in [("stage 1", false), ("last stage", false), ("rotation", true)] {
        let gpu = Gpu::new().unwrap();
        let act = || {
            if !lose_device {
                return Err(Error::new(ErrorKind::Interrupted, "stopped"));
            }
            gpu.destroy();
            Ok(())
        };
        let saboteur = Saboteur { phase, armed: Cell::new(false), act };
        let mut session = Session::new(&gpu, &saboteur);
        session.checkpoint_beside(&here.path("m"), false).unwrap();
        let options =
            Options { width: Some(4), latent: Some(4), batch: Some(16), steps: Some(40), ..Options::default() };
        let folders = Folders { normal: vec![here.path("good")], abnormal: vec![here.path("bad")], masks: None };
        let error = Detector::train(&mut session, &folders, &options).unwrap_err();
        assert_eq!(error.kind(), if lose_device { ErrorKind::DeviceLost } else { ErrorKind::Interrupted }, "{error}");
        here.fails(&format!("{train} --out m --resume --seed 1"), 1, "other images or settings");
        assert!(here.ok(&format!("{train} --out m --resume")).err.contains("continuing from"));
        assert!(here.read("m") == here.read("unbroken"), "{phase}");
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_the_old_model_alone() {
    use std::process::Command;
    let here = Workspace::with_parts(32);
    let train = format!("train --normal good --steps 400 {TINY} --out m");
    let old = std::fs::read(fixture("whole")).unwrap();
    here.write("m", &old);
    let mut child = start(&here, &train);
    while !here.path("m.checkpoint").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));

    assert!(here.read("m") == old);
    here.ok(&format!("{train} --resume"));
    here.ok(&format!("{train}2"));
    assert!(here.read("m") == here.read("m2"));
}

#[cfg(unix)]
#[test]
fn under_nohup_a_hang_up_does_not_end_training() {
    use std::process::Command;
    let here = Workspace::with_parts(32);
    let mut nohup = Command::new("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_gvae"));
    let mut nohup = here.prepare(nohup, &format!("train --normal good --steps 400 {TINY} --out m"));
    let mut child = nohup.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !here.path("m.checkpoint").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(Command::new("kill").args(["-HUP", &child.id().to_string()]).status().unwrap().success());
    assert!(child.wait().unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "mounts a small file system in a namespace of its own"]
fn stress_a_full_disk_keeps_the_old_model_and_the_last_checkpoint() {
    let here = Workspace::with_parts(32);
    let train = format!("train --normal good --steps 40 {TINY} --out");
    // There is room for the first phase's checkpoint, and not for the second's beside it.
    let script = "mkdir disk && mount -t tmpfs -o size=400k tmpfs disk && touch disk/m && \"$@\"; status=$?; cp disk/* .; exit $status";
    let mut command = std::process::Command::new("unshare");
    command.args(["-rm", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_gvae")]);
    let full = crate::support::finish(here.prepare(command, &format!("{train} disk/m")));
    assert!(full.code == 1 && full.err.contains("No space left") && here.read("m") == b"", "{}", full.err);
    assert!(here.ok(&format!("{train} m --resume")).err.contains("continuing from"));
    here.ok(&format!("{train} unbroken"));
    assert!(here.read("m") == here.read("unbroken"));
}

#[test]
fn two_runs_to_one_path_leave_one_whole_model() {
    let here = Workspace::with_parts(32);
    let train = |seed: u64, out: &str| format!("train --normal good --steps 40 {TINY} --seed {seed} --out {out}");
    let children = [0, 1].map(|seed| start(&here, &train(seed, "m")));
    assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 2]);
    let seed = here.ok("info m --json").json()["training"]["seed"].as_u64().unwrap();
    here.ok(&train(seed, "alone"));
    assert!(here.read("m") == here.read("alone"));
}

#[test]
#[ignore = "slow"]
fn stress_a_hundred_kills_damage_nothing() {
    let (here, mut rng) = (Workspace::with_parts(32), gvae::nn::rng(0, "kills"));
    let train = format!("train --normal good --steps 60 {TINY} --resume --out");
    let experiment = "experiment --dataset synthetic --limit 60 --methods a4 --gamma 0 --repeats 6 --steps 10 --width 4 --latent 4 --out";
    for (command, out) in [(&train[..], "m"), (experiment, "e")] {
        here.ok(&format!("{command} unbroken-{out}"));
        let started = std::time::Instant::now();
        here.ok(&format!("{command} timed-{out}"));
        let (whole, mut kills) = (started.elapsed(), 0);
        let result = |folder: &str| {
            if out == "m" {
                here.read(folder)
            } else {
                crate::experiment::without_times(&here.text(&format!("{folder}/results.csv"))).into()
            }
        };
        while kills < 50 {
            let mut child = start(&here, &format!("{command} {out}"));
            std::thread::sleep(whole.mul_f64(rng.random_range(0.0..0.9)));
            match child.try_wait().unwrap() {
                None => kills += usize::from(child.kill().is_ok()),
                Some(status) => {
                    assert!(status.success() && result(out) == result(&format!("unbroken-{out}")));
                    _ = std::fs::remove_dir_all(here.path(out));
                }
            }
            child.wait().unwrap();
            assert!(!here.path("m").exists() || here.read("m") == here.read("unbroken-m"));
        }
        here.ok(&format!("{command} {out}"));
        assert!(result(out) == result(&format!("unbroken-{out}")));
    }
}
