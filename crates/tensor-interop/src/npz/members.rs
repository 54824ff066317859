//! Finding an archive's members, and reading them.
//!
//! The zip crate reads the directory. Each member then gets a region of its own, which is what
//! refuses overlapping members and lets threads inflate side by side.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use std::io::{self, BufReader, ErrorKind, Read};

use flate2::read::DeflateDecoder;
use flate2::{Crc, CrcReader};
use tensor_core::{Dynamic, SharedTensor};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::file::archive::{Contents, Data, Format};
use crate::file::decode::Stored;
use crate::file::region::Region;
use crate::file::{Cause, Entry, START_LEN, read_up_to, wrong_format};
use crate::npy::header;

pub(super) const FORMAT: Format = Format { whole, stream };

/// No deflate stream grows by more than this.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// The first bytes, if they are those of a member or of an empty archive.
fn read_start(reader: &mut dyn Read) -> Result<Vec<u8>, Cause> {
    let start = read_up_to(reader, START_LEN)?;
    match start[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(start),
        _ => Err(wrong_format("an npz file", &start)),
    }
}

fn stream(reader: &mut dyn Read) -> Result<Contents, Cause> {
    let mut bytes = read_start(reader)?;
    reader.read_to_end(&mut bytes)?;
    whole(Region::from_owner(bytes)?)
}

fn whole(mut file: Region) -> Result<Contents, Cause> {
    read_start(&mut file.reader())?;
    let mut records = directory(&file)?;
    records.sort_by_key(|record| record.start);
    let is_checkpoint = records
        .iter()
        .any(|record| record.name.ends_with("/data.pkl"));
    let (has_members, file_len, mut entries) = (!records.is_empty(), file.len(), Vec::new());
    for record in records {
        let gap = record.start.checked_sub(file_len - file.len());
        file.split_to(gap.ok_or_else(|| format!("the member {:?} overlaps another", record.name))?);
        let region = file.split_to(record.stored_len);
        if region.len() < record.stored_len {
            return Err(format!("it is truncated inside the member {:?}", record.name).into());
        }
        entries.extend(entry(record, region)?);
    }
    match entries.is_empty() {
        true if is_checkpoint => Err("it is a PyTorch checkpoint, whose pickle is never loaded \
             since it can run code; save it as safetensors"
            .into()),
        true if has_members => Err("it is a zip archive, but no member is an npy file".into()),
        _ => Ok((entries, BTreeMap::new())),
    }
}

/// What the directory says of a member.
struct Record {
    name: String,
    start: u64,
    stored_len: u64,
    len: u64,
    crc: u32,
    /// The error is why the member can't be read.
    is_deflated: Result<bool, String>,
}

fn directory(file: &Region) -> Result<Vec<Record>, Cause> {
    let damaged = |error| match error {
        ZipError::Io(error) if !is_damage(&error) => Cause::from(error),
        error => format!("the zip archive is truncated or damaged: {error}").into(),
    };
    let mut zip =
        ZipArchive::new(BufReader::with_capacity(1024, file.reader())).map_err(damaged)?;
    // A member starts the file, so a directory that counts from elsewhere lies inside some member.
    if zip.offset() != 0 {
        return Err(
            "the zip archive is truncated: its last directory is an inner archive's".into(),
        );
    }
    if zip.has_duplicate_names() {
        return Err("two members have the same name".into());
    }
    let count = zip.len();
    let record = |index| {
        let member = zip.by_index_raw(index)?;
        Ok(Record {
            name: member.name()?.into_owned(),
            start: member.data_start().ok_or(ZipError::FileNotFound)?,
            stored_len: member.compressed_size(),
            len: member.size(),
            crc: member.crc32(),
            is_deflated: match member.compression() {
                _ if member.encrypted() => Err("it is encrypted".into()),
                CompressionMethod::STORE => Ok(false),
                CompressionMethod::DEFLATE => Ok(true),
                other => Err(format!("its compression is {other}, not deflate")),
            },
        })
    };
    (0..count)
        .map(record)
        .collect::<Result<_, _>>()
        .map_err(damaged)
}

/// The entry for a member, or none if neither its name nor its first bytes are an npy file's.
fn entry(record: Record, region: Region) -> Result<Option<Entry>, Cause> {
    let stem = record.name.strip_suffix(".npy");
    // macOS adds a namesake of each file that it archives, for its attributes.
    let mut is_npy = stem.is_some_and(|name| !name.starts_with("__MACOSX/"));
    let open = || -> Result<_, Cause> {
        let mut member = Member {
            region: Arc::new(region),
            header_len: 0,
            len: record.len,
            crc: record.crc,
            is_deflated: record.is_deflated?,
        };
        let mut reader = member.reader();
        let start = read_up_to(&mut reader, header::MAGIC.len())?;
        is_npy |= start == header::MAGIC;
        let (stored, header_len) = header::read(&mut start.as_slice().chain(reader))?;
        member.header_len = header_len;
        member.check_len(&stored)?;
        Ok((stored, Data::Zipped(member)))
    };
    let data = match open().map_err(name_damage) {
        Err(cause) if cause.is::<io::Error>() => return Err(cause),
        data => data.map_err(|cause| cause.to_string()),
    };
    Ok(is_npy.then(|| Entry {
        name: stem.unwrap_or(&record.name).into(),
        shape: data
            .as_ref()
            .map_or(Vec::new(), |(stored, _)| stored.layout.shape().into()),
        data,
    }))
}

/// An npy file inside an archive.
#[derive(Clone)]
pub(crate) struct Member {
    region: Arc<Region>,
    header_len: usize,
    /// The length of the npy file, as the directory gives it.
    len: u64,
    crc: u32,
    is_deflated: bool,
}

impl Member {
    /// The sizes before and after inflating, or zeros if the member is stored.
    pub(crate) fn inflation(&self) -> (u64, u64) {
        match self.is_deflated {
            true => (self.region.len(), self.len),
            false => (0, 0),
        }
    }

    pub(crate) fn tensor(self, stored: Stored) -> Result<SharedTensor<Dynamic>, Cause> {
        if let Some(bytes) = self.region.bytes().filter(|_| !self.is_deflated)
            && stored.is_usable_in(&bytes[self.header_len..])
        {
            // A checksum would read every page of a mapping.
            if !self.region.is_mapped() {
                let mut crc = Crc::new();
                crc.update(bytes);
                self.check_crc(&crc)?;
            }
            return Ok(self
                .region
                .share(self.header_len, stored.dtype, stored.layout)?);
        }
        let read = || {
            let mut reader = CrcReader::new(self.reader());
            read_up_to(&mut reader, self.header_len)?;
            let available = (!self.is_deflated).then_some(stored.byte_len as u64);
            let tensor = stored.read(&mut reader, available)?;
            self.check_crc(reader.crc())?;
            Ok(tensor.into_shared())
        };
        read().map_err(name_damage)
    }

    fn reader(&self) -> Box<dyn Read + '_> {
        match self.is_deflated {
            true => Box::new(DeflateDecoder::new(self.region.reader())),
            false => Box::new(self.region.reader()),
        }
    }

    /// Checks that the header, the directory and the stored bytes agree.
    fn check_len(&self, stored: &Stored) -> Result<(), Cause> {
        let (len, held) = (self.len, self.region.len());
        let expected = self.header_len as u64 + stored.byte_len as u64;
        let is_possible = match self.is_deflated {
            true => len <= held.saturating_mul(MAX_DEFLATE_RATIO),
            false => len == held,
        };
        if !is_possible {
            Err(format!("it claims {len} bytes, which the {held} in the archive can't give").into())
        } else if len != expected {
            Err(format!("it has {len} bytes, but its header describes {expected}").into())
        } else {
            Ok(())
        }
    }

    fn check_crc(&self, crc: &Crc) -> Result<(), Cause> {
        let (expected, found) = (self.crc, crc.sum());
        if found != expected {
            return Err(
                format!("it is damaged: its CRC is {found:08x}, not {expected:08x}").into(),
            );
        }
        Ok(())
    }
}

/// Whether a decoder made this error up over bad bytes.
fn is_damage(error: &io::Error) -> bool {
    use ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    error.raw_os_error().is_none()
        && [InvalidData, InvalidInput, UnexpectedEof].contains(&error.kind())
}

/// Keeps `io::Error` for the failures of the system.
fn name_damage(cause: Cause) -> Cause {
    match cause.downcast_ref() {
        Some(error) if is_damage(error) => format!("it is damaged: {error}").into(),
        _ => cause,
    }
}
