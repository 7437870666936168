use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    context::Context,
    terminal::{print, print_json},
};
use crate::{
    detector::{Detector, Folders, Metrics},
    error::Result,
    files::Output,
    methods::Session,
    report,
};

/// Measures a detector on labelled images.
#[derive(Args)]
#[command(after_help = "Examples:
  gvae eval model.safetensors --normal test/good --abnormal test/bad --report report.html
  gvae eval model.safetensors --normal mvtec/bottle --abnormal mvtec/bottle --json")]
pub struct Eval {
    /// From `gvae train`
    model: PathBuf,
    /// Normal images, or an MVTec category
    #[arg(long, required = true, num_args = 1.., value_name = "DIR")]
    normal: Vec<PathBuf>,
    /// Abnormal images, or an MVTec category
    #[arg(long, required = true, num_args = 1.., value_name = "DIR")]
    abnormal: Vec<PathBuf>,
    /// Their masks, for the pixel AUC
    #[arg(long, value_name = "DIR")]
    masks: Option<PathBuf>,
    /// Prints JSON
    #[arg(long)]
    json: bool,
    /// Also writes a self-contained HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

/// Evaluates, and writes the page if there is a path for it.
pub fn measure(session: &Session<'_>, detector: &Detector, folders: &Folders, page: Option<&Path>) -> Result<Metrics> {
    let evaluation = detector.evaluate(session, folders)?;
    if let Some(page) = page {
        Output::Html.write(page, report::detector::page(session, detector, &evaluation)?)?;
        session.progress.note(&format!("saved {}", page.display()));
    }
    Ok(evaluation.metrics)
}

pub fn print_metrics(metrics: &Metrics) -> Result<()> {
    print(format_args!("test AUC      {:.1}", 100.0 * metrics.auc))?;
    metrics.pixel_auc.into_iter().try_for_each(|auc| print(format_args!("pixel AUC     {:.1}", 100.0 * auc)))?;
    print(format_args!("recall        {:.1}% of {} abnormal images", 100.0 * metrics.recall, metrics.abnormal))?;
    print(format_args!("false alarms  {:.1}% of {} normal images", 100.0 * metrics.false_alarm_rate, metrics.normal))
}

impl Eval {
    pub fn run(self, context: &Context) -> Result<()> {
        self.report.iter().try_for_each(|page| Output::Html.check(page))?;
        let (detector, gpu) = (Detector::load(&self.model)?, context.gpu()?);
        let folders = Folders { normal: self.normal, abnormal: self.abnormal, masks: self.masks };
        let metrics = measure(&context.session(&gpu)?, &detector, &folders, self.report.as_deref())?;
        context.terminal.clear();
        if self.json { print_json(&metrics) } else { print_metrics(&metrics) }
    }
}
