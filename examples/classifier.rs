//! An MNIST classifier: `cargo run --release --example classifier -- [FOLDER] [STEPS]`.
//! Without a folder it reads the one that `gvae data fetch mnist` fills.

use gvae::{
    data::benchmarks::{Dataset, Name, Part},
    gpu::Gpu,
    kernels::Target,
    nn::{Filter, Init, Mode, Network, Predictor, Schedule, Trainer, Weights, rng},
    progress::Silent,
    tape::{Tensor, Window},
};
use rand::seq::IndexedRandom;

const BATCH: usize = 64;

/// The images and the logits.
fn classifier(network: &mut Network) -> (Tensor, Tensor) {
    let images = network.input([BATCH, 32, 32, 1]);
    let features = [8, 32, 64].into_iter().fold(images, |x, width| {
        let name = format!("block{width}");
        let y = network.conv_layer(&name, x, Filter::square(3), width, Init::FanIn);
        let y = network.max_pool(y, Window::HALVE);
        let y = network.norm_layer(&name, y, true);
        network.leaky_relu(y, 0.01)
    });
    let logits = network.dense_layer("logits", features, 10, Init::FanIn);
    (images, network.bias_layer("logits", logits))
}

fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).map(std::path::PathBuf::from);
    let steps = std::env::args().nth(2).map_or(Ok(1200), |steps| steps.parse())?;
    let Dataset { store, problems } = Dataset::load(Name::Mnist, folder.as_deref(), 32, &Silent)?;
    let items =
        || problems.iter().enumerate().flat_map(|(digit, class)| class.normal.iter().map(move |item| (item, digit)));
    let [train, test] =
        [Part::Train, Part::Test].map(|part| Vec::from_iter(items().filter(|(item, _)| item.part == part)));

    let gpu = Gpu::new()?;
    let target = Target::of(&gpu);
    let mut network = Network::new(Mode::Training);
    let ((images, logits), labels) = (classifier(&mut network), network.input([BATCH]));
    let costs = network.cross_entropy(logits, labels);
    let loss = network.mean(costs);
    let (mut trainer, mut rng) = (Trainer::new(&gpu, &target, network, loss, 1)?, rng(0, "batches"));
    trainer.initialise(0, 0, &Weights::new())?;
    trainer.begin(0, Schedule::cosine(5e-3, steps), |_, _| true)?;
    for _ in 0..steps {
        let (mut pixels, mut digits) = (Vec::new(), Vec::new());
        for (item, digit) in train.sample(&mut rng, BATCH) {
            pixels.extend(store.get(item.image)?.values());
            digits.push(*digit as f32);
        }
        trainer.plan.write(images, 0, &pixels)?;
        trainer.plan.write(labels, 0, &digits)?;
        trainer.plan.run(1)?;
    }

    let mut network = Network::new(Mode::Inference);
    let (images, logits) = classifier(&mut network);
    let mut predictor = Predictor::new(&gpu, &target, &network, images, &[logits], &trainer.weights(0)?)?;
    let logits = predictor
        .run_with(test.len(), |row, batch| store.get(test[row].0.image).map(|image| batch.extend(image.values())))?;
    let right = logits[0].rows().zip(&test).filter(|(row, (_, digit))| row.iter().all(|logit| *logit <= row[*digit]));
    println!("test accuracy {:.2}%", 100.0 * right.count() as f64 / test.len() as f64);
    Ok(())
}
