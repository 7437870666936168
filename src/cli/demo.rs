use std::path::PathBuf;

use clap::Args;

use super::{context::Context, eval};
use crate::{
    detector::{Detector, Folders, Options},
    error::Result,
    files::{Kind, Output},
    progress::Progress,
};

/// Trains, evaluates and reports on a sample of Fashion-MNIST that is inside the program.
#[derive(Args)]
pub struct Demo {
    /// The folder for the images, the model and the report
    #[arg(long, default_value = "gvae-demo", value_name = "DIR")]
    out: PathBuf,
}

impl Demo {
    pub fn run(self, context: &Context) -> Result<()> {
        let (gpu, model) = (context.gpu()?, self.out.join("model.safetensors"));
        context.terminal.note(
            "Fashion-MNIST (Zalando Research, MIT licence). Ankle boots are normal. Training sees a few bags as anomalies, and the test has all nine other classes.",
        );
        let page = self.out.join("report.html");
        Output::Html.check(&page)?;
        Output::Model(Kind::Detector).check(&model)?;
        let [training, test] = Folders::of_sample(&self.out)?;
        let detector = context.checkpointed(&gpu, &model, false, |session| {
            let detector = Detector::train(session, &training, &Options { seed: context.seed, ..Options::default() })?;
            detector.save(&model).map(|()| detector)
        })?;
        let metrics = eval::measure(&context.session(&gpu)?, &detector, &test, Some(&page))?;
        context.terminal.clear();
        eval::print_metrics(&metrics)
    }
}
