//! The loss and its gradients against the PyTorch peer.

use rand::RngExt;
use serde_json::json;

use super::{on_device, own};
use crate::{
    check::{Case, Recorded},
    internal_tests::oracles,
    methods::{Architecture, Model},
};

#[test]
#[ignore = "needs Python"]
fn oracle_the_loss_and_all_gradients_agree_with_pytorch() {
    let architecture = Architecture { side: 32, channels: 3, width: 8, latent: 16 };
    let recorded = Recorded::new(&own(), 3, &|case: &mut Case| {
        let x = case.constant([8, 32, 32, 3], |rng, _| rng.random());
        let (labels, weights) =
            (case.constant([8], |_, row| f64::from(row >= 6)), case.constant([2], |_, i| [0.8, 0.2][i]));
        let loss =
            Model { image_weight: 0.1, ..Model::ss_gvae(architecture) }.loss(&mut case.network, x, labels, weights);
        [loss.total].into_iter().chain(loss.noise.unwrap()).collect()
    });
    let (results, inputs) = (on_device(&recorded, recorded.program(1).unwrap()).unwrap(), recorded.inputs());
    let variables = recorded.network().variables().iter().filter(|variable| variable.trained).zip(&results[3..]).map(
        |(variable, gradient)| {
            let values = &inputs.iter().find(|(tensor, _)| *tensor == variable.tensor).unwrap().1;
            (
                variable.name.clone(),
                json!({ "shape": variable.tensor.shape.dims(), "values": values, "gradient": gradient }),
            )
        },
    );
    let data = json!({
        "architecture": architecture, "x": inputs[1].1, "loss": results[0][0], "log_y": results[1], "sign": results[2],
        "seed": inputs.last().unwrap().1[0], "variables": serde_json::Map::from_iter(variables),
    });
    oracles::confirm("torch_gradients", &data);
}
