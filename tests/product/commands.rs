//! The commands about the device.

use crate::support::{GPU, Workspace};

const WORKLOAD: &str = "--workload 1,16,4,4,8";

#[test]
fn devices_lists_the_adapter_and_no_adapter_says_what_to_install() {
    let here = Workspace::new();
    assert_eq!(here.ok("devices --json").json()[0]["name"], GPU.adapter().name());
    let mut command = here.command("devices");
    command.env("WGPU_BACKEND", "noop");
    let run = crate::support::finish(command);
    assert!(run.code == 1 && run.err.contains("mesa-vulkan-drivers"));
}

#[test]
fn wrong_usage_exits_with_2_and_completions_know_the_commands() {
    let here = Workspace::new();
    for line in [
        "train",
        "bench step --workload huge",
        "bench kernels --shape 1,2,3",
        "experiment --dataset mnist --gamma 2 --out x",
        "experiment --dataset mnist --shard 2/2 --out x",
    ] {
        here.fails(line, 2, "error:");
    }
    assert!(here.ok("completions bash").out.contains("--false-alarm-rate"));
}

#[test]
fn no_peer_is_a_binary_that_installing_from_git_could_choose() {
    // The peers are not in the packaged crate.
    for peer in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers")).into_iter().flatten() {
        let manifest = peer.unwrap().path().join("Cargo.toml");
        if manifest.exists() {
            let mut cargo = std::process::Command::new(env!("CARGO"));
            cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline", "--manifest-path"]).arg(manifest);
            let targets = crate::support::finish(cargo).json()["packages"][0]["targets"].take();
            assert!(targets.as_array().unwrap().iter().all(|target| target["kind"][0] != "bin"), "{targets}");
        }
    }
}

#[test]
fn bench_step_reports_explains_and_traces() {
    let here = Workspace::new();
    let time = here.ok(&format!("bench step {WORKLOAD} --steps 2 --json --trace t.json")).json();
    for field in ["step_ms", "first_step_s", "parameters", "loss", "peak_bytes"] {
        assert!(time[field].as_f64() > Some(0.0), "{field}");
    }
    assert!(
        time["precision"] == "f32" && time["software"] == GPU.adapter().is_software() && time["adapter"].is_string()
    );
    let trace: serde_json::Value = serde_json::from_slice(&here.read("t.json")).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().len(), time["dispatches"]);
    assert!(here.ok(&format!("bench step {WORKLOAD} --explain")).out.contains("stores through leaky_relu"));
}

#[test]
fn a_dump_has_each_dispatch_with_its_comments_and_spares_an_edited_file() {
    let here = Workspace::new();
    here.ok(&format!("bench step {WORKLOAD} --unfused --dump shaders"));
    here.write("shaders/01-mine.wgsl", here.text("shaders/001-pick_spots.wgsl") + "// edited");
    let plan = here.ok(&format!("bench step {WORKLOAD} --kernels rdna --explain --dump shaders")).out;
    let count: usize = plan.lines().last().unwrap().split_once(" dispatches, ").unwrap().0.parse().unwrap();
    assert_eq!(std::fs::read_dir(here.path("shaders")).unwrap().count(), count + 1);
    assert!(here.text("shaders/01-pick_spots.wgsl").contains("// Each kind walks through its own shuffle"));
    here.write("shaders/01-pick_spots.wgsl", "// edited");
    here.fails(&format!("bench step {WORKLOAD} --dump shaders"), 1, "was edited");
    assert!(plan.contains("tiles") && here.cached("verified").is_none());
}

#[test]
fn bench_detector_shows_training_and_scoring() {
    let here = Workspace::new();
    let plans = here.ok("bench detector --images 300,200,1 --pretrained --dump shaders").out;
    assert!(plans.contains("nearest 256x1x1x128>16400"), "{plans}");
    for plan in ["train-ss-gvae", "features", "score"] {
        assert!(plans.lines().any(|line| line == plan) && here.path("shaders").join(plan).is_dir());
    }
}

#[test]
fn an_adapter_is_verified_once_and_its_verdict_is_obeyed() {
    let (here, line) = (Workspace::new(), format!("bench step {WORKLOAD} --steps 1 --json"));
    let first = here.ok(&line);
    assert!(first.err.contains("verifying the kernels") && !first.err.contains("turned off"));
    assert!(!here.ok(&line).err.contains("verifying"));
    here.write(here.cached("verified").unwrap(), r#"["sharing dispatches"]"#);
    let slower = here.ok(&line);
    assert!(slower.err.contains("sharing dispatches is turned off"));
    assert!(slower.json()["dispatches"].as_u64() > first.json()["dispatches"].as_u64());
}

#[test]
fn bench_kernels_takes_a_shape_and_compares_with_a_saved_run() {
    let (here, line) = (Workspace::new(), "bench kernels --shape 2,9,9,3,5,3,2 --variants 2");
    let saved = here.ok(&format!("{line} --json --roofline r.svg"));
    assert!(saved.json()["kernels"].as_array().unwrap().len() == 6 && here.text("r.svg").contains("Roofline"));
    here.write("saved.json", saved.out);
    let compared = here.ok(&format!("{line} --compare saved.json")).out;
    assert_eq!(
        compared
            .lines()
            .filter(|line| line.split_whitespace().nth(4).is_some_and(|speed| speed.ends_with('x')))
            .count(),
        6
    );
}

#[test]
fn a_stored_tuning_is_used() {
    let here = Workspace::new();
    here.ok("tune --shape 8,16,16,1,4,5 --variants 2");
    let file = here.cached("tuning").unwrap();
    let mut tuning: serde_json::Value = serde_json::from_slice(&here.read(&file)).unwrap();
    assert_eq!(tuning["variants"].as_object().unwrap().len(), 3);

    let explain = || here.ok(&format!("bench step {WORKLOAD} --explain --precision f32")).out;
    let (variant, name) = match GPU.adapter().is_software() {
        true => {
            (serde_json::json!({ "form": "registers", "rows": 4, "columns": 16, "broadcast": false }), "registers 4x16")
        }
        false => {
            (serde_json::json!({ "form": "tiles", "rows": 4, "columns": 4, "across": 16, "depth": 8 }), "tiles 64x64x8")
        }
    };
    let product = "conv+pool 8x16x16x1>4 k5 s1 p2";
    assert!(!explain().contains(&format!("{product}, {name}")));
    tuning["variants"][format!("{product} f32")] = variant;
    here.write(&file, tuning.to_string());
    assert!(explain().contains(&format!("{product}, {name}")));
    here.write(&file, "{");
    here.fails(&format!("bench step {WORKLOAD}"), 1, "delete the tuning, or run `gvae tune`");
}

#[cfg(unix)]
#[test]
fn a_slurm_task_takes_its_own_gpu_if_it_sees_several() {
    use std::os::unix::fs::PermissionsExt;
    let here = Workspace::new();
    here.write("gvae", "#!/bin/sh\nif [ $1 = devices ]; then cat devices; else echo \"$GVAE_ADAPTER\"; fi\n");
    std::fs::set_permissions(here.path("gvae"), std::fs::Permissions::from_mode(0o755)).unwrap();
    for (devices, adapter) in [("0: A\n1: A\n2: (software adapter)\n", "1\n"), ("0: A\n1: (software adapter)\n", "\n")]
    {
        here.write("devices", devices);
        let mut task = std::process::Command::new("bash");
        task.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/experiment.sbatch"))
            .env("GVAE", "./gvae")
            .env_remove("GVAE_ADAPTER");
        task.envs(["SLURM_JOB_GPUS", "SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_TASK_COUNT"].map(|name| (name, "1")));
        assert_eq!(crate::support::finish(here.prepare(task, "out")).out, adapter);
    }
}
