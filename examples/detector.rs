//! Trains a detector on the embedded sample, saves it, loads it and scores with it.

use gvae::{
    data::{benchmarks::sample, find_images},
    detector::{Detector, Folders, Options, Scorer},
    gpu::Gpu,
    methods::Session,
    progress::Silent,
};

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let [[good, _], [_, unseen]] = sample::unpack(folder.path())?;
    let (gpu, path) = (Gpu::new()?, folder.path().join("model.safetensors"));
    let mut session = Session::new(&gpu, &Silent);

    let folders = Folders { normal: vec![good], ..Folders::default() };
    Detector::train(&mut session, &folders, &Options { steps: Some(50), ..Options::default() })?.save(&path)?;

    let detector = Detector::load(&path)?;
    Scorer::new(&session, &detector)?.assess_files(&find_images(&unseen)?[..5], |path, result| {
        let (assessment, _) = result?;
        println!("{}: score {:.1}, p {:.3}", path.display(), assessment.score, assessment.p_value);
        Ok(())
    })
}
