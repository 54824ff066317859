//! DLPack descriptors with any fields, from a producer that keeps the promises of `from_raw`.
//!
//! A host tensor gets exactly the bytes that its fields describe. One that describes too many for
//! that is put on a GPU, where the library can check the arithmetic but must follow no pointer.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tensor_core::{DType, ForeignTensor};
use tensor_interop::Error;
use tensor_interop::dlpack::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLPackVersion, DLTensor,
};
use tensor_interop::dlpack::{self, Abi, DlPack, Legacy, Versioned};

use crate::bits;
use crate::input::Input;
use crate::places::for_each_index;

/// The most bytes to allocate, and the most elements to read.
const ROOM: usize = 1 << 14;

const CUDA: u32 = 2;
const READ_ONLY: u64 = 1;
const PADDED: u64 = 4;

/// The codes and bits that the specification gives our dtypes, and one 6-bit float.
const DTYPES: [(u8, &[u8]); 9] = [
    (2, &[32, 16, 64]),
    (0, &[8, 16, 32, 64, 2, 4]),
    (1, &[8, 16, 32, 64, 1, 2, 4]),
    (4, &[16]),
    (5, &[64, 128]),
    (6, &[8]),
    (10, &[8]),
    (12, &[8]),
    (17, &[4, 4, 4, 6]),
];

/// What a descriptor's pointers lead to.
struct Producer {
    shape: Box<[i64]>,
    strides: Box<[i64]>,
    memory: Box<[u8]>,
    /// The byte of `memory` where the first element starts.
    first: usize,
    /// The bits from one element to the next, at stride 1.
    pitch: usize,
    releases: AtomicUsize,
}

/// Runs the case that `bytes` stand for, and says whether its elements were imported and compared.
pub fn check(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let is_legacy = input.one_in(4);
    let usual = if is_legacy {
        READ_ONLY
    } else {
        input.below(8) as u64
    };
    let flags = if is_legacy {
        usual
    } else {
        input.mostly(usual as i64) as u64
    };
    let (dl_tensor, producer) = describe(input, flags);
    let manager_ctx = Arc::into_raw(producer.clone()).cast_mut().cast();
    let imported = if is_legacy {
        let deleter = Some(release_legacy as _);
        import(Legacy {
            dl_tensor,
            manager_ctx,
            deleter,
        })
    } else {
        let (major, minor) = (input.mostly(1) as u32, input.pick(&[3, 0, 1, 2, 9]));
        import(Versioned {
            version: DLPackVersion { major, minor },
            manager_ctx,
            deleter: Some(release_versioned),
            flags: dlpark::DlpackFlags::from_bits_retain(flags),
            dl_tensor,
        })
    };
    let is_compared = match imported {
        Ok(tensor) => {
            assert_eq!(producer.releases.load(SeqCst), 0);
            assert_eq!(tensor.is_writable(), flags & READ_ONLY == 0);
            inspect(input, tensor, &producer, dl_tensor.dtype.lanes.into())
        }
        Err(error) => error.to_string().is_empty(),
    };
    assert_eq!(producer.releases.load(SeqCst), 1);
    is_compared
}

fn import<A: Abi>(managed: A) -> Result<ForeignTensor, Error> {
    // SAFETY: the deleter frees this box, and `describe` made the pointers lead to what the fields
    // say. The producer never writes its memory.
    unsafe { DlPack::from_raw(Box::into_raw(Box::new(managed))) }?.into_foreign()
}

unsafe extern "C" fn release_versioned(managed: *mut Versioned) {
    // SAFETY: `import` boxed it, and `check` gave it a share of the producer.
    let producer = unsafe { Arc::<Producer>::from_raw(Box::from_raw(managed).manager_ctx.cast()) };
    producer.releases.fetch_add(1, SeqCst);
}

unsafe extern "C" fn release_legacy(managed: *mut Legacy) {
    // SAFETY: as in `release_versioned`.
    let producer = unsafe { Arc::<Producer>::from_raw(Box::from_raw(managed).manager_ctx.cast()) };
    producer.releases.fetch_add(1, SeqCst);
}

fn describe(input: &mut Input<'_>, flags: u64) -> (DLTensor, Arc<Producer>) {
    let (code, widths) = input.pick(&DTYPES);
    let (bits, lanes) = (
        input.pick(widths),
        if code == 17 { input.pick(&[1, 2]) } else { 1 },
    );
    let [code, bits, lanes] = [code, bits, lanes].map(|it| input.mostly(it.into()));
    let (code, bits, lanes) = (DLDataTypeCode(code as u8), bits as u8, lanes as u16);
    let width = usize::from(bits) * usize::from(lanes);
    let pitch = if flags & PADDED != 0 {
        width.max(8)
    } else {
        width
    };

    let mut shape = input.shape(ROOM / 16);
    if input.one_in(32) {
        shape.resize(input.below(70), 1);
    }
    let shape: Box<[i64]> = shape.iter().map(|&it| input.mostly(it as i64)).collect();
    let has_strides = !input.one_in(8);
    let order = match has_strides {
        true => input.permutation(shape.len()),
        false => (0..shape.len()).collect(),
    };
    let (mut strides, mut next) = (Box::from_iter(shape.iter().map(|_| 0)), 1i64);
    for &axis in order.iter().rev() {
        let step = if has_strides {
            input.pick(&[1, 1, 1, 1, -1, 2, 0, -2])
        } else {
            1
        };
        strides[axis] = next.saturating_mul(step);
        next = next
            .saturating_mul(shape[axis])
            .saturating_mul(step.abs().max(1));
        if has_strides {
            strides[axis] = input.mostly(strides[axis]);
        }
    }

    // The bytes before the first element, and from it on.
    let reach = |sign: f64, own: f64| {
        let axes = shape.iter().zip(&strides);
        let spans = axes.map(|(&n, &stride)| (sign * (n as f64 - 1.0) * stride as f64).max(0.0));
        let elements = if shape.iter().all(|&n| n > 0) {
            spans.sum::<f64>() + own
        } else {
            0.0
        };
        (elements * pitch as f64 / 8.0).ceil() as usize
    };
    let (behind, ahead) = (reach(-1.0, 0.0), reach(1.0, 1.0));
    let usual = input.pick(&[0, 0, 0, 16, 3, behind.min(ROOM)]);
    let byte_offset = input.mostly(usual as i64) as u64;
    let first = behind.max(byte_offset as usize);
    let first = first.saturating_add(input.pick(&[0, 0, 0, 1, 4]));
    let is_backed = first.saturating_add(ahead) <= ROOM * 16;
    let mut memory = vec![0; if is_backed { first + ahead } else { 0 }];
    fastrand::Rng::with_seed(input.number(1)).fill(&mut memory);
    if input.one_in(2) {
        memory.iter_mut().for_each(|byte| *byte %= 2);
    }
    let (memory, releases) = (memory.into(), AtomicUsize::new(0));
    let producer = Arc::new(Producer {
        shape,
        strides,
        memory,
        first,
        pitch,
        releases,
    });

    let (kind, data) = if is_backed {
        let kind = if input.one_in(4) {
            input.below(20) as u32
        } else {
            1
        };
        (
            kind,
            producer.memory[first - byte_offset as usize..].as_ptr(),
        )
    } else {
        // OpenCL, Vulkan and Metal have handles for addresses.
        let address = input.mostly(1 << 46) as usize;
        (
            input.pick(&[CUDA, 4, 7, 8]),
            ptr::without_provenance(address),
        )
    };
    let rank = producer.shape.len() as i32;
    let ndim = Some(input.mostly(rank.into()) as i32)
        .filter(|_| input.one_in(2))
        .unwrap_or(rank);
    let has_shape = !input.one_in(64) && (ndim == rank || ndim < 0);
    let or_null = |values: &[i64], is_there| {
        if is_there {
            values.as_ptr()
        } else {
            ptr::null()
        }
    };
    let tensor = DLTensor {
        // A rank of 0 would claim one element, which the memory may lack.
        data: if input.one_in(64) || (ndim == 0 && rank > 0) {
            ptr::null_mut()
        } else {
            data.cast_mut().cast()
        },
        device: DLDevice {
            device_type: DLDeviceType(kind),
            device_id: input.mostly(0) as i32,
        },
        ndim,
        dtype: DLDataType { code, bits, lanes },
        shape: or_null(&producer.shape, has_shape).cast_mut(),
        strides: or_null(&producer.strides, has_shape && has_strides).cast_mut(),
        byte_offset,
    };
    (tensor, producer)
}

/// Compares an import with the producer's memory, as it is and after a trip through our export.
fn inspect(
    input: &mut Input<'_>,
    tensor: ForeignTensor,
    producer: &Producer,
    lanes: usize,
) -> bool {
    let shape = Vec::from_iter(
        producer
            .shape
            .iter()
            .map(|&it| usize::try_from(it).unwrap()),
    );
    let mut split = shape.clone();
    if let Some(last) = split.last_mut() {
        *last *= lanes;
    }
    assert_eq!(tensor.shape(), split);
    drop(format!("{tensor:?}"));
    let again = reimport(tensor.clone());
    if !tensor.memory().is_host_accessible() {
        assert!(tensor.to_host().is_err());
        return false;
    } else if tensor.len() > ROOM {
        return false;
    }

    let (dtype, mut expected) = (tensor.dtype(), Vec::new());
    for_each_index(&shape, |index| {
        let steps = index
            .iter()
            .zip(&producer.strides)
            .map(|(&at, stride)| at as i64 * stride);
        let start = producer.first as i64 * 8 + steps.sum::<i64>() * producer.pitch as i64;
        for lane in 0..lanes {
            let start = start as usize + lane * dtype.bits();
            let value = bits::read(&producer.memory, start, dtype.bits());
            expected.push(if dtype == DType::Bool {
                value.min(1)
            } else {
                value
            });
        }
    });
    for tensor in again.iter().chain([&tensor]) {
        assert_eq!(bits::of(tensor.to_host().unwrap().view()), expected);
    }
    // SAFETY: nobody writes the producer's memory.
    if let (true, Ok(frozen)) = (input.one_in(2), unsafe { tensor.assume_frozen() }) {
        assert_eq!(bits::of(frozen.view()), expected);
    }
    !expected.is_empty()
}

/// Exports `tensor` and imports the descriptor as a stranger's, unless it can't be exported.
fn reimport(tensor: ForeignTensor) -> Option<ForeignTensor> {
    unsafe extern "C" fn release(wrapper: *mut Versioned) {
        // SAFETY: `import` boxed the wrapper, whose context is an export that nobody else has.
        drop(unsafe { DlPack::<Versioned>::from_raw(Box::from_raw(wrapper).manager_ctx.cast()) });
    }
    let (dtype, shape, device) = (tensor.dtype(), tensor.shape().to_vec(), tensor.memory());
    let raw = dlpack::export(tensor).ok()?.into_raw();
    // SAFETY: the export is valid until the wrapper releases it.
    let (version, flags, dl_tensor) = unsafe { ((*raw).version, (*raw).flags, (*raw).dl_tensor) };
    let (manager_ctx, deleter) = (raw.cast(), Some(release as _));
    let again = import(Versioned {
        version,
        manager_ctx,
        deleter,
        flags,
        dl_tensor,
    })
    .unwrap();
    assert_eq!(
        (again.dtype(), again.shape(), again.memory()),
        (dtype, &*shape, device)
    );
    Some(again)
}
