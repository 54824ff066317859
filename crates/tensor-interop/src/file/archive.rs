//! An open file of named tensors, whatever its format.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;
use std::io::Read;

use tensor_core::{DType, Dynamic, SharedTensor, Typed};

use super::decode::Stored;
use super::region::{Input, Region};
use super::{Cause, check_distinct, read_error};
use crate::Error;

/// Deflated data may inflate to this many bytes, or to [`INFLATE_RATIO`] times its size.
const INFLATE_FLOOR: u64 = 4 << 30;
const INFLATE_RATIO: u64 = 32;

/// An npz or safetensors file whose headers are read and checked.
///
/// A tensor's data is read, shared or copied only when it is asked for, and outlives the archive.
/// A tensor that can't be had, such as one of a dtype that we lack, leaves the others readable.
#[derive(Debug)]
pub struct Archive {
    origin: String,
    entries: Vec<Entry>,
    /// The entries' positions, in the order of their names.
    sorted: Vec<usize>,
    metadata: BTreeMap<String, String>,
    inflate_limit: u64,
}

/// What an [`Archive`]'s headers say of one tensor.
pub struct Entry {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    /// The error is why the tensor can't be had.
    pub(crate) data: Result<(Stored, Data), String>,
}

/// Where an entry's elements are.
#[derive(Clone)]
pub(crate) enum Data {
    Plain(Arc<Region>),
    #[cfg(feature = "npy")]
    Zipped(crate::npz::Member),
}

/// A file's entries, in its own order, and its metadata.
pub(crate) type Contents = (Vec<Entry>, BTreeMap<String, String>);

/// The two ways in which a format is opened.
pub(crate) struct Format {
    pub(crate) whole: fn(Region) -> Result<Contents, Cause>,
    pub(crate) stream: fn(&mut dyn Read) -> Result<Contents, Cause>,
}

impl Format {
    pub(crate) fn open(
        &self,
        origin: impl ToString,
        input: Result<Input, Cause>,
    ) -> Result<Archive, Error> {
        let contents = match input {
            Ok(Input::Whole(region)) => (self.whole)(region),
            Ok(Input::Stream(mut file)) => (self.stream)(&mut file),
            Err(error) => Err(error),
        };
        Archive::new(origin, contents)
    }
}

impl Archive {
    pub(crate) fn new(
        origin: impl ToString,
        contents: Result<Contents, Cause>,
    ) -> Result<Self, Error> {
        let origin = origin.to_string();
        let failed = |cause| read_error(&origin, cause);
        let (entries, metadata) = contents.map_err(failed)?;
        check_distinct(entries.iter().map(Entry::name)).map_err(failed)?;
        let mut sorted = Vec::from_iter(0..entries.len());
        sorted.sort_unstable_by_key(|&index| entries[index].name());
        let deflated: u64 = entries.iter().map(|entry| entry.inflation().0).sum();
        Ok(Self {
            origin,
            entries,
            sorted,
            metadata,
            inflate_limit: deflated.saturating_mul(INFLATE_RATIO).max(INFLATE_FLOOR),
        })
    }

    /// The tensors' names, dtypes and shapes, in the order of their data in the file.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry of this name.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let found = self
            .sorted
            .binary_search_by_key(&name, |&index| self.entries[index].name());
        Some(&self.entries[self.sorted[found.ok()?]])
    }

    /// The `__metadata__` of a safetensors file. An npz file has none.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Sets how many bytes one call may inflate from an npz file. The default, against zip bombs, is
    /// 4 GiB or 32 times the size of the deflated data, whichever is more.
    pub fn set_inflate_limit(&mut self, bytes: u64) {
        self.inflate_limit = bytes;
    }

    /// The tensor of this name. `T` is its element type, or [`Dynamic`] for any.
    ///
    /// # Errors
    ///
    /// If there is none, its dtype is not `T` or not one of ours, its data is damaged or above the
    /// [inflate limit](Self::set_inflate_limit), or the memory can't be had.
    pub fn get<T: ?Sized + Typed>(&self, name: &str) -> Result<SharedTensor<T>, Error> {
        self.get_part(name, None)
    }

    /// The `rows` of a tensor: a slice of it along the first axis.
    ///
    /// Of a safetensors file only those are read or copied, which matters if it is not mapped or not
    /// aligned. An npz member is read whole, for its checksum.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get), or if the tensor has no such rows.
    pub fn get_rows<T: ?Sized + Typed>(
        &self,
        name: &str,
        rows: Range<usize>,
    ) -> Result<SharedTensor<T>, Error> {
        self.get_part(name, Some(rows))
    }

    fn get_part<T: ?Sized + Typed>(
        &self,
        name: &str,
        rows: Option<Range<usize>>,
    ) -> Result<SharedTensor<T>, Error> {
        let get = || {
            let entry = self
                .entry(name)
                .ok_or("the file has no tensor of that name")?;
            self.check_inflation([entry])?;
            fetch(entry.data.clone(), rows)
        };
        get().map_err(|cause| tensor_error(&self.origin, name, cause))
    }

    /// Every tensor with its name, in the file's order.
    ///
    /// Those of a mapped file can be made [unique](SharedTensor::into_unique) without a copy, unless
    /// a result of [`get`](Self::get) still shares them. Writes then never reach the file.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get), for any of them. The inflate limit is on their sum.
    pub fn into_tensors(self) -> Result<Vec<(String, SharedTensor<Dynamic>)>, Error> {
        self.check_inflation(&self.entries)
            .map_err(|cause| read_error(&self.origin, cause))?;
        let named = |Entry { name, data, .. }| match fetch(data, None) {
            Ok(tensor) => Ok((name, tensor)),
            Err(cause) => Err(tensor_error(&self.origin, &name, cause)),
        };
        self.entries.into_iter().map(named).collect()
    }

    fn check_inflation<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<(), Cause> {
        let sizes = entries.into_iter().map(|entry| entry.inflation().1);
        let (size, limit) = (sizes.fold(0, u64::saturating_add), self.inflate_limit);
        if size > limit {
            return Err(format!(
                "it inflates to {size} bytes, above the inflate limit of {limit}; \
                 raise that if you trust the file"
            )
            .into());
        }
        Ok(())
    }
}

fn fetch<T: ?Sized + Typed>(
    data: Result<(Stored, Data), String>,
    rows: Option<Range<usize>>,
) -> Result<SharedTensor<T>, Cause> {
    let (stored, data) = data?;
    let stored = stored.typed::<T>()?;
    let part = rows.clone().map_or(Ok(None), |rows| stored.rows(rows))?;
    let cut = |whole: SharedTensor<Dynamic>| match rows {
        Some(rows) => whole.slice_axis(0, rows),
        None => Ok(whole),
    };
    let tensor = match (data, part) {
        (Data::Plain(region), Some((part, skip))) => part.share(region, skip)?,
        (Data::Plain(region), None) => cut(stored.share(region, 0)?)?,
        #[cfg(feature = "npy")]
        (Data::Zipped(member), _) => cut(member.tensor(stored)?)?,
    };
    Ok(tensor.downcast().map_err(tensor_core::Error::from)?)
}

fn tensor_error(origin: &str, name: &str, cause: Cause) -> Error {
    Error::Read {
        origin: origin.into(),
        tensor: Some(name.into()),
        cause,
    }
}

impl Entry {
    /// The name. In an npz file it is the member's, without `.npy`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dtype, or `None` if it is not one of ours or the entry is damaged. [`Archive::get`] then
    /// says why.
    pub fn dtype(&self) -> Option<DType> {
        let (stored, _) = self.data.as_ref().ok()?;
        (!stored.is_opaque).then_some(stored.dtype)
    }

    /// The extent of each axis. It is empty too for an npz member whose header is refused.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The sizes before and after inflating, or zeros if the data is not deflated.
    fn inflation(&self) -> (u64, u64) {
        match &self.data {
            #[cfg(feature = "npy")]
            Ok((_, Data::Zipped(member))) => member.inflation(),
            _ => (0, 0),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name)
            .field("dtype", &self.dtype())
            .field("shape", &self.shape)
            .finish()
    }
}
