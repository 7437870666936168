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
    support::{TINY, Workspace, part},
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
    let mut encoder = tiff("planes.tif");
    let mut planes = encoder.image_directory().unwrap();
    let offsets = [grey.to_vec(), vec![255; grey.len()]].map(|plane| planes.write_data(&plane[..]).unwrap() as u32);
    for (tag, value) in [
        (Tag::ImageWidth, 31_u16),
        (Tag::ImageLength, 17),
        (Tag::RowsPerStrip, 17),
        (Tag::PhotometricInterpretation, 1),
        (Tag::SamplesPerPixel, 2),
        (Tag::PlanarConfiguration, 2),
        (Tag::ExtraSamples, 2),
    ] {
        planes.write_tag(tag, value).unwrap();
    }
    planes.write_tag(Tag::BitsPerSample, &[8_u16; 2][..]).unwrap();
    planes.write_tag(Tag::StripOffsets, &offsets[..]).unwrap();
    planes.write_tag(Tag::StripByteCounts, &[grey.len() as u32; 2][..]).unwrap();
    planes.finish().unwrap();
    drop(encoder);
    // EXIF orientation 6: the stored pixels are to be turned clockwise.
    let mut encoder = PngEncoder::new(File::create(here.path("turned.png")).unwrap());
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec()).unwrap();
    image.rotate270().write_with_encoder(encoder).unwrap();

    names.extend(["cmyk.tif", "float.tif", "palette.tif", "planes.tif", "turned.png"].map(String::from));
    assert!(names.len() >= 20 && gvae::data::find_images(&here.path("")).unwrap().len() == names.len());
    for name in names {
        let decoded = Image::open(&here.path(&name)).unwrap();

        assert!(
            (decoded.size(), decoded.channels()) == ([17, 31], 1)
                && decoded.values().zip(grey.iter()).all(|(a, &b)| (255.0 * a - f32::from(b)).abs() <= 0.01),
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

#[test]
fn every_page_and_frame_is_scored_as_it_would_be_alone() {
    let here = Workspace::new();
    let pages = [0, 1, 2].map(|seed| part(32, 32, seed, seed == 1));
    let mut stack = TiffEncoder::new(File::create(here.file("stacks/a.tif")).unwrap()).unwrap();
    let mut big = TiffEncoder::new_big(File::create(here.file("stacks/b.tif")).unwrap()).unwrap();
    let mut film = png::Encoder::new(File::create(here.file("stacks/c.png")).unwrap(), 32, 32);
    film.set_animated(3, 0).unwrap();
    let mut film = film.write_header().unwrap();
    for (index, page) in pages.iter().enumerate() {
        page.save(here.file(format!("alone/{index}.png"))).unwrap();
        stack.write_image::<colortype::Gray8>(32, 32, page).unwrap();
        let mut thumbnail = stack.new_image::<colortype::Gray8>(2, 2).unwrap();
        thumbnail.encoder().write_tag(Tag::NewSubfileType, 1_u32).unwrap();
        thumbnail.write_data(&[0; 4]).unwrap();
        big.write_image::<colortype::Gray8>(32, 32, page).unwrap();
        film.write_image_data(page).unwrap();
    }
    film.finish().unwrap();
    let score = |paths: &str| here.ok(&format!("score {} {paths}", fixture("whole")));
    let (alone, stacked) = (score("alone").column(1), score("stacks --heatmaps maps"));
    assert!(stacked.column(1) == alone.repeat(3) && stacked.rows()[4][0].ends_with("b.tif#2"), "{}", stacked.out);
    assert_eq!(score("stacks/c.png#2 stacks/a.tif").column(1), [&alone[1..2], &alone].concat());
    let whole = here.read("stacks/b.tif");
    here.write("cut.tif", &whole[..whole.len() - 300]);
    let cut = here.fails(&format!("score {} cut.tif", fixture("whole")), 1, "cut.tif#3");
    assert_eq!(cut.column(1), alone[..2]);
    for file in ["stacks/a.tif", "stacks/c.png"] {
        assert!(Image::decode(&here.read(file)).unwrap_err().to_string().contains("it has 3 pages"));
        here.fails(&format!("score {} {file}#4", fixture("whole")), 1, "no page 4");
    }
}

#[test]
fn floats_signed_levels_and_a_hot_pixel_leave_twelve_bits_as_they_are() {
    let here = Workspace::new();
    let levels = |seed: u64| Vec::from_iter(part(32, 32, seed, false).iter().map(|&level| 16 * i16::from(level)));
    let tiff = |name: String| TiffEncoder::new(File::create(here.file(name)).unwrap()).unwrap();
    for seed in 0..8 {
        let mut plain = Vec::from_iter(levels(seed).into_iter().map(i16::cast_unsigned));
        plain[99] = u16::MAX;
        tiff(format!("hot/{seed}.tif")).write_image::<colortype::Gray16>(32, 32, &plain).unwrap();
        let lowered = Vec::from_iter(levels(seed).iter().map(|level| level - 2048));
        tiff(format!("signed/{seed}.tif")).write_image::<colortype::GrayI16>(32, 32, &lowered).unwrap();
    }
    tiff("new/a.tif".into()).write_image::<colortype::GrayI16>(32, 32, &levels(9)).unwrap();
    let floats = Vec::from_iter(levels(9).iter().map(|&level| f32::from(level) / 4095.0));
    tiff("new/b.tif".into()).write_image::<colortype::Gray32Float>(32, 32, &floats).unwrap();
    for folder in ["signed", "hot"] {
        here.ok(&format!("train --normal {folder} --steps 10 {TINY} --out {folder}.m"));
    }
    let preprocessing = |model: &str| here.ok(&format!("info {model} --json")).json()["design"]["preprocessing"].take();
    assert!(
        preprocessing("hot.m")["white"] == 4095
            && preprocessing("signed.m")["white"] == 4095
            && preprocessing("signed.m")["offset"] == 2048
    );
    let scores = here.ok("score hot.m new").column(1);
    assert!((scores[0] - scores[1]).abs() < 0.01 * scores[0].abs().max(1.0), "{scores:?}");
}

#[test]
fn a_grey_model_takes_a_tint_and_refuses_a_stain() {
    let here = Workspace::with_parts(32);
    here.ok(&format!("train --normal good --steps 10 {TINY} --out m"));
    for (name, shift) in [("tinted.png", 2), ("stained.png", 30)] {
        let mut colour = DynamicImage::from(part(32, 32, 99, false)).to_rgb8();
        let spot = colour.enumerate_pixels_mut().filter(|(x, y, _)| x.max(y) < &4);
        spot.for_each(|(.., pixel)| pixel.0 = [pixel[0] + 2 * shift, pixel[1] - shift, pixel[2] - shift]);
        colour.save(here.path(name)).unwrap();
    }
    let run = here.fails("score m tinted.png stained.png", 1, "stained.png: it has colour");
    assert_eq!(run.rows().len(), 1);
}

#[cfg(unix)]
#[test]
fn whatever_is_not_scored_is_accounted_for() {
    let here = Workspace::with_parts(32);
    for name in ["a.npy", "b.dcm", ".hidden/0.png", "README"] {
        here.write(format!("bad/{name}"), "no image");
    }
    std::os::unix::fs::symlink("../unmounted", here.path("bad/day2")).unwrap();
    std::os::unix::fs::symlink(".", here.path("bad/circle")).unwrap();
    let run = here.ok(&format!("score {} bad", fixture("whole")));
    assert!(
        run.rows().len() == 6
            && ["a.npy", "b.dcm", ".hidden", "README", "day2", "circle"].iter().all(|name| run.err.contains(name)),
        "{}",
        run.err
    );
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
