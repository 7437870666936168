//! The detector through the public API.

use std::{
    future::Future,
    io::ErrorKind::NotFound,
    pin::pin,
    task::{Context, Waker},
};

use gvae::{
    ErrorKind,
    data::{Image, find_images},
    detector::{Assessment, Detector, Folders, Options, Scorer},
    gpu::Gpu,
    methods::Session,
    progress::Silent,
};

use crate::{
    fixtures::FIXTURES,
    support::{GPU, Workspace, part},
};

fn scorer(gpu: &Gpu, name: &str) -> Scorer {
    Scorer::from_bytes(gpu, &std::fs::read(format!("{FIXTURES}/{name}.safetensors")).unwrap()).unwrap()
}

#[test]
fn an_image_in_memory_gets_what_its_file_gets_at_any_size_and_in_any_company() {
    let here = Workspace::with_parts(32);
    part(75, 51, 0, true).save(here.file("new/large.png")).unwrap();
    let colour = image::RgbImage::from_fn(40, 40, |x, y| image::Rgb([x as u8, 2 * y as u8, 99]));
    colour.save(here.file("new/colour.png")).unwrap();
    let paths = find_images(&here.path("new")).unwrap();
    for name in ["format-2/whole", "format-2/patches"] {
        let mut scorer = scorer(&GPU, name);
        let mut of_files: Vec<Assessment> = Vec::new();
        scorer.assess_files(&paths, |_, result| result.map(|(assessment, _)| of_files.push(assessment))).unwrap();
        let images = Vec::from_iter(paths.iter().map(|path| Image::decode(&here.read(path)).unwrap()));
        assert!(scorer.assess(&images).unwrap() == of_files && scorer.assess(&[]).unwrap().is_empty());
        for (image, expected) in images.chunks(1).zip(&of_files) {
            assert_eq!(&scorer.assess(image).unwrap()[0], expected, "{name}");
        }
        let frame = Image::from_u8([40, 40, 3], &colour).unwrap();
        assert_eq!(
            scorer.assess(&[frame]).unwrap(),
            scorer.assess(&[Image::open(&here.path("new/colour.png")).unwrap()]).unwrap()
        );
    }
}

#[test]
fn a_scorer_outlives_what_made_it_and_works_on_another_thread_without_blocking() {
    let mut scorer = scorer(&Gpu::new().unwrap(), "format-2/whole");
    let image = [Image::from_u8([32, 32, 1], &part(32, 32, 0, false)).unwrap()];
    let expected = scorer.assess(&image).unwrap();
    let work = move || {
        // One that is dropped halfway does no harm.
        _ = pin!(scorer.assess_async(&image)).poll(&mut Context::from_waker(Waker::noop()));
        pollster::block_on(scorer.assess_async(&image)).unwrap()
    };
    assert_eq!(std::thread::spawn(work).join().unwrap(), expected);
}

#[test]
fn a_saved_detector_is_the_same_when_it_is_loaded() {
    let here = Workspace::with_parts(32);
    let options = Options { width: Some(4), latent: Some(4), batch: Some(16), steps: Some(40), ..Options::default() };
    let folders = Folders { normal: vec![here.path("good")], abnormal: vec![here.path("bad")], masks: None };
    let detector = Detector::train(&mut Session::new(&GPU, &Silent), &folders, &options).unwrap();
    detector.save(&here.path("m")).unwrap();
    assert!(
        Detector::load(&here.path("m")).unwrap() == detector
            && Detector::from_bytes(&here.read("m")).unwrap() == detector
    );
}

#[test]
fn a_caller_can_tell_errors_apart() {
    let (here, gpu) = (Workspace::with_parts(32), Gpu::new().unwrap());
    let train = |folders: &Folders, options: &Options| {
        Detector::train(&mut Session::new(&gpu, &Silent), folders, options).unwrap_err().kind()
    };
    assert_eq!(train(&Folders::default(), &Options::default()), ErrorKind::Data);
    assert_eq!(train(&Folders::default(), &Options { batch: Some(0), ..Options::default() }), ErrorKind::Usage);
    assert_eq!(Detector::load(&here.path("nothing")).unwrap_err().kind(), ErrorKind::Io(NotFound));
    assert_eq!(Detector::from_bytes(&here.read("good/0.png")).unwrap_err().kind(), ErrorKind::Model);
    assert_eq!(Image::decode(&here.read("good/0.png")[..99]).unwrap_err().kind(), ErrorKind::Image);
    for (shape, len) in [([2, 2, 1], 3), ([2, 2, 2], 8), ([0, 2, 1], 0), ([usize::MAX, 2, 3], 6)] {
        assert!(Image::from_u8(shape, &vec![0; len]).is_err(), "{shape:?}");
    }

    let mut scorer = scorer(&gpu, "format-2/whole");
    let nothing_to_compare = Folders { normal: vec![here.path("good")], ..Folders::default() };
    assert_eq!(
        scorer.detector().evaluate(&Session::new(&gpu, &Silent), &nothing_to_compare).unwrap_err().kind(),
        ErrorKind::Data
    );
    let [dark, good] =
        [Image::from_u16([1, 1, 1], &[9]), Image::open(&here.path("good/0.png"))].map(|image| [image.unwrap()]);
    assert_eq!(scorer.assess(&dark).unwrap_err().kind(), ErrorKind::Image);
    let map = scorer.assess(&good).unwrap().remove(0).map;
    assert_eq!(scorer.detector().heat(&map, [10, 0]).unwrap_err().kind(), ErrorKind::Usage);
    gpu.destroy();
    assert_eq!(scorer.assess(&good).unwrap_err().kind(), ErrorKind::DeviceLost);
}
