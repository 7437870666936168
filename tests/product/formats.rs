//! Files as people have them.

use std::{fs::File, io::Cursor};

use gvae::data::Image;
use image::{DynamicImage, ImageEncoder, ImageFormat, codecs::png::PngEncoder};
use tiff::{
    encoder::{TiffEncoder, colortype},
    tags::Tag,
};

use crate::{
    fixtures::fixture,
    support::{Workspace, part},
};

#[test]
fn every_lossless_way_to_save_an_image_gives_the_same_pixels() {
    let (here, grey) = (Workspace::new(), part(31, 17, 0, true));
    let image = DynamicImage::from(grey.clone());
    let forms: [DynamicImage; 5] = [
        image.clone(),
        image.to_luma_alpha8().into(),
        image.to_rgb8().into(),
        image.to_rgba8().into(),
        image.to_luma16().into(),
    ];
    let mut names = Vec::new();
    for (index, form) in forms.iter().enumerate() {
        for (format, name) in [
            (ImageFormat::Png, "jpg"),
            (ImageFormat::Tiff, "TIF"),
            (ImageFormat::Bmp, "dat"),
            (ImageFormat::WebP, "webp"),
        ] {
            let mut bytes = Cursor::new(Vec::new());
            if form.write_to(&mut bytes, format).is_ok() {
                names.push(format!("{index}.{name}"));
                here.write(names.last().unwrap(), bytes.into_inner());
            }
        }
    }
    let tiff = |name: &str| TiffEncoder::new(File::create(here.path(name)).unwrap()).unwrap();
    tiff("cmyk.tif")
        .write_image::<colortype::CMYK8>(
            31,
            17,
            &grey.iter().flat_map(|level| [0, 0, 0, 255 - level]).collect::<Vec<_>>(),
        )
        .unwrap();
    tiff("float.tif")
        .write_image::<colortype::Gray32Float>(
            31,
            17,
            &grey.iter().map(|&level| f32::from(level) / 255.0).collect::<Vec<_>>(),
        )
        .unwrap();
    let mut encoder = tiff("palette.tif");
    let mut indexed = encoder.new_image::<colortype::Gray8>(31, 17).unwrap();
    indexed.encoder().write_tag(Tag::PhotometricInterpretation, 3_u16).unwrap();
    indexed
        .encoder()
        .write_tag(Tag::ColorMap, &(0..=255_u16).rev().map(|level| 257 * level).collect::<Vec<_>>().repeat(3)[..])
        .unwrap();
    indexed.write_data(&grey.iter().map(|level| 255 - level).collect::<Vec<_>>()).unwrap();
    drop(encoder);
    // EXIF orientation 6: the stored pixels are to be turned clockwise.
    let mut encoder = PngEncoder::new(File::create(here.path("turned.png")).unwrap());
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec()).unwrap();
    image.rotate270().write_with_encoder(encoder).unwrap();

    names.extend(["cmyk.tif", "float.tif", "palette.tif", "turned.png"].map(String::from));
    assert!(names.len() >= 20 && gvae::data::find_images(&here.path("")).unwrap().len() == names.len());
    for name in names {
        let decoded = Image::open(&here.path(&name)).unwrap();
        let within = if name == "cmyk.tif" { 1.01 } else { 0.01 };
        assert!(
            (decoded.size(), decoded.channels()) == ([17, 31], 1)
                && decoded.values().zip(grey.iter()).all(|(a, &b)| (255.0 * a - f32::from(b)).abs() <= within),
            "{name}"
        );
    }
}

#[test]
fn what_lies_under_transparency_does_not_count() {
    let here = Workspace::new();
    let [a, b] = [[255, 0, 0, 0], [0, 9, 77, 0]].map(|hidden| {
        image::RgbaImage::from_fn(4, 4, |x, _| image::Rgba(if x < 2 { hidden } else { [10, 20, 30, 255] }))
            .save(here.path("x.png"))
            .unwrap();
        Image::open(&here.path("x.png")).unwrap()
    });
    let levels = Vec::from_iter(a.values().map(|value| (255.0 * value).round() as u8));
    assert!(a == b && levels[..3] == [255; 3] && levels[9..12] == [10, 20, 30]);
}

fn with_broken_files() -> Workspace {
    let here = Workspace::with_parts(32);
    let mut jpeg = Cursor::new(Vec::new());
    part(200, 200, 0, false).write_to(&mut jpeg, ImageFormat::Jpeg).unwrap();
    here.write("good/whole.JPG", [jpeg.get_ref(), &b"a trailer, as phones add"[..]].concat());
    here.write("good/cut.jpg", &jpeg.get_ref()[..jpeg.get_ref().len() * 2 / 3]);
    here.write("good/deep/cut.png", &here.read("good/0.png")[..200]);
    here.write("good/empty.png", "");
    here.write("good/photo.heic", "ftypheic");
    let mut huge = Cursor::new(Vec::new());
    part(8, 8, 0, false).write_to(&mut huge, ImageFormat::Bmp).unwrap();
    huge.get_mut()[18..26].copy_from_slice(&[20_000_u32.to_le_bytes(); 2].concat());
    here.write("good/huge.bmp", huge.into_inner());
    for ignored in [".DS_Store", "._0.png", ".cache/1.png", "notes.txt", "Thumbs.db"] {
        here.write(format!("good/{ignored}"), "BMW parts, and nothing like an image at all, though it starts as one");
    }
    here
}

#[test]
fn broken_images_are_named_with_their_cause() {
    let here = with_broken_files();
    let trained = here.fails("train --normal good --out m", 1, "5 of 46 images cannot be read");
    let scored = here.fails(&format!("score {} good missing", fixture("whole")), 1, "6 of the files could not be read");
    assert_eq!(scored.rows().len(), 41);
    for cause in [
        "cut.jpg: the JPEG is truncated",
        "cut.png: it is truncated",
        "empty.png: the file is empty",
        "photo.heic: its format is not supported",
        "over the limit of 100 megapixels",
    ] {
        assert!(trained.err.contains(cause) && scored.err.contains(cause), "{cause}:\n{}", trained.err);
    }
}

#[test]
fn bad_folders_and_bad_models_are_clear_errors() {
    let here = Workspace::with_parts(32);
    here.write("empty/notes.txt", "none");
    here.fails("train --normal empty --out m", 1, "there are no images in empty");
    here.fails("train --normal nowhere --out m", 1, "cannot read nowhere");
    here.fails("train --normal good --out good", 1, "it is a folder");
    here.fails("train --normal good --out m --false-alarm-rate 5", 2, "between 0 and 1");
    here.fails("train --normal good --out m --adapter nonesuch", 1, "no adapter matches");
    here.fails(
        "train --normal good --out m --features good/0.png",
        1,
        "cannot load a pretrained network from good/0.png",
    );
    image::open(here.path("good/7.png")).unwrap().save(here.path("bad/copy.bmp")).unwrap();
    assert!(
        here.fails("train --normal good --abnormal bad --out m", 1, "both the normal and the abnormal")
            .err
            .contains("copy.bmp")
    );

    let model = std::fs::read(fixture("whole")).unwrap();
    here.write("m", &model);
    for line in
        ["export m --onnx m", "eval m --normal good --abnormal bad --report m", "concepts clusters m good --page m"]
    {
        here.fails(line, 1, "this would replace it");
    }
    let replaced = |from: &str, to: &str| {
        let at = model.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        [&model[..at], to.as_bytes(), &model[at + to.len()..]].concat()
    };
    let mut flipped = model.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for (contents, message) in [
        (model[..model.len() / 2].to_vec(), "truncated"),
        (here.read("good/0.png"), "not a safetensors file"),
        (b"\x02\0\0\0\0\0\0\0{}".to_vec(), "gvae did not write it"),
        (replaced("format_version\\\":1", "format_version\\\":9"), "upgrade gvae"),
        (replaced("window\\\":32", "window\\\":33"), "description is damaged"),
        (flipped, "checksum"),
        (std::fs::read(fixture("concepts")).unwrap(), "it is a concepts model, not a detector"),
    ] {
        here.write("m", contents);
        here.fails("score m good", 1, message);
    }
    for unreadable in [replaced("format_version\\\":1", "format_version\\\":9"), model[..model.len() - 1].to_vec()] {
        here.write("m", unreadable);
        here.fails(&format!("export {} --onnx m", fixture("whole")), 1, "this would replace it");
    }
}

#[cfg(unix)]
#[test]
fn file_names_stay_text() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let here = Workspace::with_parts(32);
    let names = ["=1+2.png", "a;=cmd.png", "a,\"b\"\n.png", "<img src=x onerror=alert(1)>.png", "größe 日本.png"];
    names.iter().for_each(|name| here.write(name, here.read("good/0.png")));
    let mut command = here.command(&format!("score {}", fixture("whole")));
    command.args(names);
    let scored = crate::support::finish(command);
    assert_eq!(
        scored.rows().iter().map(|row| row[0].as_str()).collect::<Vec<_>>(),
        [&["./=1+2.png"], &names[1..]].concat()
    );
    assert!(scored.out.contains("\"a;=cmd.png\""));

    here.write(format!("one/{}", names[3]), here.read("good/0.png"));
    if cfg!(target_os = "linux") {
        here.write(OsStr::from_bytes(b"one/latin\xe9.png"), here.read("good/1.png"));
    }
    here.ok(&format!("eval {} --normal one --abnormal bad --report r.html", fixture("whole")));
    here.ok(&format!("concepts clusters {} one --page p.html", fixture("whole")));
    assert!(
        here.text("r.html").contains("&lt;img src=x")
            && ["r.html", "p.html"].iter().all(|page| !here.text(page).contains("<img src=x"))
    );
}
