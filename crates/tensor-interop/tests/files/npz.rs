//! Reading and writing `.npz` files.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use flate2::Compression;
use flate2::write::DeflateEncoder;
use tensor_core::{Complex, DType, Dynamic, Tensor};
use tensor_interop::npz;

use crate::files::*;
use crate::support::{assert_refused, counting, heap_bytes};

/// Where each record of the directory starts.
fn records(file: &[u8]) -> Vec<usize> {
    (0..file.len())
        .filter(|&at| file[at..].starts_with(b"PK\x01\x02"))
        .collect()
}

/// An archive of one deflated member `x.npy`, which claims to inflate to `len` bytes.
fn deflated(member: &[u8], len: u32, level: Compression) -> Vec<u8> {
    let (mut encoder, mut crc) = (DeflateEncoder::new(Vec::new(), level), flate2::Crc::new());
    encoder.write_all(member).unwrap();
    crc.update(member);
    let data = encoder.finish().unwrap();
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    // The version, the flags, the method and the time; then the sizes, and the name's length.
    let fields = [
        &[20, 0, 0, 0, 8, 0, 0, 0, 33, 0],
        &words(&[crc.sum(), data.len() as u32, len, 5])[..],
    ]
    .concat();
    let local = [b"PK\x03\x04", &fields[..], b"x.npy", &data].concat();
    let record = [b"PK\x01\x02\x14\x00", &fields[..], &[0; 14], b"x.npy"].concat();
    let end = words(&[
        0x0605_4b50,
        0,
        0x0001_0001,
        record.len() as u32,
        local.len() as u32,
    ]);
    [local, record, end, vec![0, 0]].concat()
}

#[test]
fn numpys_archives_open_and_a_refused_member_spoils_no_other() {
    for name in ["stored.npz", "deflated.npz"] {
        for archive in open_npz(&fixture(name)).map(Result::unwrap) {
            let expected = "größe scalar empty complex objects strings records";
            assert_eq!(names(&archive).join(" "), expected);
            let entry = archive.entry("größe").unwrap();
            assert_eq!(
                (entry.dtype(), entry.shape()),
                (Some(DType::F64), &[2, 3][..])
            );
            assert_eq!(values(&archive.get("größe").unwrap()), ZERO_TO_FIVE);
            assert_eq!(
                values(&archive.get_rows("größe", 1..2).unwrap()),
                [3.0, 4.0, 5.0]
            );
            assert_refused(archive.get_rows::<u8>("scalar", 0..1), "axis 0");
            assert_eq!(archive.get::<u8>("scalar").unwrap().item(), Ok(&7));
            assert_eq!(archive.get::<i32>("empty").unwrap().shape(), [0, 3]);
            assert_eq!(
                archive.get::<Complex<f32>>("complex").unwrap()[[0]],
                Complex::new(1.0, 2.0)
            );

            assert_eq!(archive.entry("objects").unwrap().dtype(), None);
            assert_refused(archive.get::<Dynamic>("objects"), "pickle");
            assert_refused(archive.get::<Dynamic>("strings"), "strings, not numbers");
            assert_refused(archive.get::<Dynamic>("records"), "structured");
            assert_refused(archive.get::<f32>("größe"), "expected dtype float32");
            assert_refused(archive.get::<u8>("README"), "no tensor of that name");
            assert_refused(archive.into_tensors(), "can't read tensor \"objects\" of ");
        }
    }
}

#[test]
fn what_is_written_reads_back() {
    let tensor = counting(&[3, 4]);
    let longest = "n".repeat(65_000);
    let views = [
        ("a/b", tensor.t()),
        ("__MACOSX/b", tensor.t()),
        (&longest, tensor.t()),
        ("", tensor.view()),
        ("重み.npy", tensor.view().select(0, 1).unwrap()),
    ];
    for count in [0, views.len()] {
        let mut file = Vec::new();
        npz::write(&mut file, views[..count].iter().cloned()).unwrap();
        for archive in open_npz(&file) {
            let tensors = archive.unwrap().into_tensors().unwrap();
            assert_eq!(tensors.len(), count);
            for ((name, found), expected) in tensors.into_iter().zip(&views) {
                assert!(name == expected.0 && found.downcast::<i32>().unwrap() == expected.1);
            }
        }
    }
}

#[test]
fn what_numpy_could_not_read_is_refused_before_a_byte_is_written() {
    let long = "n".repeat(65_001);
    let cases = [
        ("a", DType::U8, "two tensors are named \"a\""),
        (
            "b",
            DType::BF16,
            "tensor \"b\": npy has no type for bfloat16",
        ),
        ("b\0c", DType::U8, "NUL"),
        (&long, DType::U8, "65001 bytes is above the limit"),
        ("a.npy", DType::U8, "NumPy would give \"a\" for \"a.npy\""),
    ];
    for (name, dtype, cause) in cases {
        let zeros = |(name, dtype)| (name, Tensor::zeros_of([2], dtype).unwrap());
        let mut file = Vec::new();
        assert_refused(
            npz::write(&mut file, [("a", DType::U8), (name, dtype)].map(zeros)),
            cause,
        );
        assert!(file.is_empty());
    }
}

#[test]
fn repeated_overlapping_and_truncated_members_are_refused() {
    let mut overlapping = fixture("stored.npz");
    let second = records(&overlapping)[1];
    overlapping[second + 42..][..4].fill(0);
    let whole = fixture("deflated.npz");
    let cases = [
        (&fixture("repeated.npz")[..], "the same name"),
        (&overlapping, "\"scalar.npy\""),
        (&whole[..whole.len() - 5], "truncated"),
        (&whole[..100], "truncated"),
    ];
    for (file, cause) in cases {
        for archive in open_npz(file) {
            assert_refused(archive, cause);
        }
    }
}

#[test]
fn a_truncated_archive_does_not_open_as_one_that_it_holds() {
    for count in [0, 1] {
        let (mut inner, mut outer) = (Vec::new(), Vec::new());
        npz::write(&mut inner, vec![("inner", counting(&[2])); count]).unwrap();
        let blob = Tensor::copy_from_bytes(&inner, DType::U8, [inner.len()]).unwrap();
        npz::write(&mut outer, [("blob", blob)]).unwrap();
        for archive in open_npz(&outer) {
            assert_eq!(names(&archive.unwrap()), ["blob"]);
        }
        for archive in open_npz(&outer[..outer.len() - 30]) {
            assert_refused(archive, "truncated");
        }
    }
}

#[test]
fn a_writer_that_panics_is_not_called_again() {
    /// Panics when it is given the elements, and counts the calls from that one on.
    struct Panicking(usize);
    impl Write for Panicking {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += usize::from(self.0 > 0 || bytes.len() == 40_000);
            assert_ne!(self.0, 1, "on purpose");
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    // The name makes the directory too long to stay in a buffer.
    let (mut writer, name) = (Panicking(0), "n".repeat(20_000));
    let write = || npz::write(&mut writer, [(name, counting(&[10_000]))]);
    assert!(catch_unwind(AssertUnwindSafe(write)).is_err());
    assert_eq!(writer.0, 1);
}

#[test]
fn a_changed_byte_fails_the_checksum_unless_it_is_mapped_in_place() {
    let mut file = Vec::new();
    npz::write(&mut file, [("x", Tensor::from(*b"intact"))]).unwrap();
    let at = file
        .windows(6)
        .position(|bytes| bytes == b"intact")
        .unwrap();
    file[at] = b'I';
    let [loaded, mapped, read, shared] =
        open_npz(&file).map(|archive| archive.unwrap().get::<u8>("x"));
    for result in [loaded, read, shared] {
        assert_refused(result, "it is damaged: its CRC is");
    }
    assert_eq!(mapped.unwrap().as_slice().unwrap(), b"Intact");
}

#[test]
fn no_changed_byte_of_a_deflated_archive_gives_other_values() {
    let member = fixture("version1.npy");
    let file = deflated(&member, member.len() as u32, Compression::default());
    let open = |file| npz::from_bytes(file).and_then(|archive| archive.get::<Dynamic>("x"));
    assert_eq!(values(&open(file.clone()).unwrap()), ZERO_TO_FIVE);
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 0x14;
        assert!(open(changed).map_or(true, |tensor| values(&tensor) == ZERO_TO_FIVE));
    }
}

#[test]
fn a_member_gets_no_memory_on_its_word() {
    let member = npy_file(&npy_header("|u1", "(20000000,)"), &[0; 30_000]);
    let claim = member.len() as u32 - 30_000 + 20_000_000;
    let cases = [
        (
            deflated(&member, claim, Compression::default()),
            "in the archive can't give",
        ),
        (
            deflated(&member, claim, Compression::none()),
            "takes 20000000 bytes, but has 30000",
        ),
        (
            deflated(&member, 30_000, Compression::none()),
            "but its header describes 20000080",
        ),
    ];
    for (file, cause) in cases {
        let refuse = || assert_refused(npz::from_bytes(file).unwrap().get::<u8>("x"), cause);
        assert!(heap_bytes(refuse) < 1_000_000);
    }
}

#[test]
fn inflating_stops_at_a_limit_that_can_be_moved() {
    let member = npy_file(&npy_header("|u1", "(100000,)"), &[0; 100_000]);
    let file = deflated(&member, 100_080, Compression::default());
    let mut archive = npz::from_bytes(file).unwrap();
    archive.set_inflate_limit(100_080);
    assert_eq!(archive.get::<u8>("x").unwrap().len(), 100_000);
    archive.set_inflate_limit(100_079);
    let cause = "inflates to 100080 bytes, above the inflate limit of 100079";
    assert_refused(archive.get::<u8>("x"), cause);
    assert_refused(archive.into_tensors(), cause);
}
