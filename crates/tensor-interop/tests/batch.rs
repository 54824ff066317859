//! The `batch` example, run as a program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use image::{DynamicImage, ImageFormat, Rgba, RgbaImage};

/// A directory to run the example in.
struct Workplace(PathBuf);

impl Workplace {
    fn new(name: &str) -> Self {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("batch-{name}"));
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir_all(&directory).unwrap();
        Self(directory)
    }

    /// The standard output of a success, or the standard error of a failure.
    fn run(&self, args: &str) -> Result<String, String> {
        let name = format!("examples/batch{}", std::env::consts::EXE_SUFFIX);
        let test = std::env::current_exe().unwrap();
        let example = test.ancestors().nth(2).unwrap().join(name);
        // An example that is built for another processor needs an emulator.
        let runner = std::env::var("TENSOR_EXAMPLE_RUNNER").unwrap_or_default();
        let mut words = (runner.split_whitespace().map(PathBuf::from)).chain([example]);
        let output = Command::new(words.next().unwrap())
            .args(words)
            .args(args.split_whitespace())
            .current_dir(&self.0)
            .output();
        let output = output.expect("`cargo test` builds the example only if no target is named");
        match output.status.code() {
            Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
            Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
            _ => panic!("the example crashed: {output:?}"),
        }
    }

    /// The values in `out.npy`, which must have this shape.
    fn saved(&self, count: usize, size: u32) -> Vec<f64> {
        let file = fs::read(self.0.join("out.npy")).unwrap();
        let header = String::from_utf8_lossy(&file[..128]);
        let shape = format!("({count}, 3, {size}, {size})");
        assert!(
            header.contains("'<f4'") && header.contains(&shape),
            "{header}"
        );
        let values = file[128..].as_chunks().0.iter();
        values
            .map(|&bytes| f32::from_le_bytes(bytes).into())
            .collect()
    }
}

/// An image whose channels, rows and columns all differ.
fn picture(width: u32, height: u32) -> DynamicImage {
    let pixel = |x, y| Rgba([7 * x + y, x + 5 * y, x * y, 255 - x].map(|value: u32| value as u8));
    RgbaImage::from_fn(width, height, pixel).into()
}

#[test]
fn every_kind_of_image_gives_the_formulas_values() {
    let place = Workplace::new("values");
    let images: [(&str, DynamicImage); 8] = [
        ("rgb.png", picture(40, 33).into_rgb8().into()),
        ("rgba.png", picture(22, 47)),
        ("grey.png", picture(21, 21).into_luma8().into()),
        ("grey-alpha.png", picture(24, 23).into_luma_alpha8().into()),
        ("deep.png", picture(35, 26).into_rgb16().into()),
        ("deep-grey.png", picture(21, 30).into_luma16().into()),
        ("photo.jpg", picture(51, 38).into_rgb8().into()),
        ("grey.jpg", picture(29, 64).into_luma8().into()),
    ];
    for (name, image) in &images {
        image.save(place.0.join(name)).unwrap();
    }
    let names = images.map(|(name, _)| name);
    for size in [21, 20, 1] {
        let args = format!("--size {size} {} --out out.npy", names.join(" "));
        place.run(&args).unwrap();
        let mut found = place.saved(names.len(), size).into_iter();
        for name in names {
            let rgb = image::open(place.0.join(name)).unwrap().into_rgb8();
            let (left, top) = ((rgb.width() - size) / 2, (rgb.height() - size) / 2);
            for (c, mean, std) in [(0, 0.485, 0.229), (1, 0.456, 0.224), (2, 0.406, 0.225)] {
                for at in 0..size * size {
                    let x = f64::from(rgb[(left + at % size, top + at / size)][c]);
                    let error = found.next().unwrap() - (x / 255.0 - mean) / std;
                    assert!(
                        error.abs() < 1e-6,
                        "{name}, channel {c}, pixel {at}: {error}"
                    );
                }
            }
        }
        assert_eq!(found.next(), None);
    }
}

#[test]
fn without_files_it_reports_on_generated_frames() {
    let place = Workplace::new("generated");
    let report = place.run("").unwrap();
    assert!(
        report.contains("[8, 3, 224, 224], converted in "),
        "{report}"
    );
    let addresses = Vec::from_iter(report.split([' ', ':']).filter(|it| it.starts_with("0x")));
    assert!(
        matches!(addresses[..], [before, after] if before == after),
        "{report}"
    );
    assert_eq!(fs::read_dir(&place.0).unwrap().count(), 0);

    let report = place.run("--size 5 --out out.npy").unwrap();
    let values = place.saved(8, 5);
    for (c, name) in ["R", "G", "B"].into_iter().enumerate() {
        let channel = || values.chunks(25).skip(c).step_by(3).flatten().copied();
        let mean = channel().sum::<f64>() / 200.0;
        let std = (channel().map(|x| (x - mean).powi(2)).sum::<f64>() / 200.0).sqrt();
        let [min, max] = [f64::min, f64::max].map(|pick| channel().reduce(pick).unwrap());
        let line = format!("{name}: mean {mean:+.4}  std {std:.4}  min {min:+.4}  max {max:+.4}");
        assert!(report.contains(&line), "{report} lacks {line}");
    }
}

#[test]
fn the_contents_decide_the_format() {
    let place = Workplace::new("misnamed");
    let path = place.0.join("really-png.jpg");
    picture(4, 4)
        .save_with_format(path, ImageFormat::Png)
        .unwrap();
    let report = place.run("really-png.jpg --size 4").unwrap();
    assert!(report.contains("[1, 3, 4, 4]"), "{report}");
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_output_alone() {
    let place = Workplace::new("failures");
    let path = |name: &str| place.0.join(name);
    picture(7, 30).save(path("narrow.png")).unwrap();
    picture(30, 7).save(path("low.png")).unwrap();
    for kind in ["png", "jpg"] {
        let good = path(&format!("good.{kind}"));
        picture(99, 99).into_rgb8().save(&good).unwrap();
        let bytes = fs::read(good).unwrap();
        fs::write(path(&format!("cut.{kind}")), &bytes[..bytes.len() * 2 / 3]).unwrap();
    }
    fs::write(path("text.png"), "not an image").unwrap();
    fs::write(path("empty.jpg"), "").unwrap();
    fs::write(path("out.npy"), "precious").unwrap();
    let files = fs::read_dir(&place.0).unwrap().count();

    for (args, cause) in [
        ("good.png missing.png", "missing.png: "),
        ("good.png text.png", "text.png: "),
        ("empty.jpg good.png", "empty.jpg: "),
        ("cut.png", "cut.png: "),
        ("cut.jpg", "cut.jpg: "),
        (
            "good.jpg narrow.png",
            "narrow.png: a 7x30 image is too small",
        ),
        ("low.png", "low.png: a 30x7 image is too small"),
        ("good.png --size 4000000000", "good.png: a 99x99 image"),
        ("--size 4000000000", "4000000000"),
        ("--size 0", "positive integer, not \"0\""),
        ("--size -3", "positive integer, not \"-3\""),
        ("--size big", "positive integer, not \"big\""),
        ("--size", "\"--size\" needs a value"),
        ("--out", "\"--out\" needs a value"),
        ("--fast", "unknown option --fast"),
        ("--out nowhere/out.npy", "can't write nowhere/out.npy: "),
    ] {
        let message = place
            .run(&format!("--out out.npy --size 8 {args}"))
            .expect_err(args);
        assert!(message.contains(cause), "{args}: {message}");
        assert_eq!(fs::read(path("out.npy")).unwrap(), b"precious");
        assert_eq!(fs::read_dir(&place.0).unwrap().count(), files);
    }
    assert!(place.run("--help").unwrap().starts_with("usage: "));
}
