//! Data sets that are damaged or cannot be had.

use gvae::data::benchmarks::Name;

use crate::{
    samples::datasets::{serve, write},
    support::Workspace,
};

#[test]
fn truncated_files_and_lying_headers_are_clear_errors() {
    let here = Workspace::new();
    for (name, file, kept, message) in [
        (Name::Mnist, "train-images-idx3-ubyte.gz", 3000, "truncated"),
        (Name::Mnist, "t10k-labels-idx1-ubyte", 20, "its header claims [30] bytes, and it holds fewer"),
        (Name::Cifar10, "cifar-10-batches-bin/data_batch_3.bin", 5000, "data_batch_3.bin: it is truncated"),
        (Name::Malaria, "test.json", 100, "test.json: EOF"),
    ] {
        write(&here, name);
        here.write(format!("{name}/{file}"), &here.read(format!("{name}/{file}"))[..kept]);
        here.fails(&format!("experiment --dataset {name} --data {name} --out out"), 1, message);
    }
    here.fails("experiment --dataset cifar10 --out out", 1, "run `gvae data fetch cifar10`");
}

#[test]
fn a_mirror_that_sends_another_file_is_refused() {
    let here = Workspace::new();
    here.fails(&format!("data fetch mnist --mirror {}", serve(b"not MNIST".to_vec(), 9, 1)), 1, "its SHA-256 is");
    assert_eq!(here.ok("data list").out.matches("not yet in").count(), 5);
}

#[test]
fn a_failed_download_of_pretrained_weights_is_a_clear_error() {
    let here = Workspace::with_parts(32);
    let mut command = here.command("train --normal good --features resnet18 --out m");
    command.env("HF_HUB_CACHE", here.path("hub")).env("HF_ENDPOINT", serve(b"an error page".to_vec(), 13, 1));
    let run = crate::support::finish(command);
    assert!(
        run.code == 1 && ["--features FILE", "--features none"].iter().all(|way| run.err.contains(way)),
        "{}",
        run.err
    );

    let mut command = here.command("train --normal good --features resnet18 --out m");
    command
        .env_remove("HF_HUB_CACHE")
        .env("HF_HOME", "~/hub")
        .env("HOME", here.path("home"))
        .env("HF_HUB_OFFLINE", "1");
    let run = crate::support::finish(command);
    assert!(run.err.contains("HF_HUB_OFFLINE is set") && !run.err.contains('~'), "{}", run.err);
}
