//! Pitched BGR frames from a driver, letterboxed into a pooled `f16` batch by one thread a slot.

use std::ptr::NonNull;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use tensor_core::{Error, Pool, Slice, Tensor, ViewMut, f16};

const CAMERAS: usize = 4;
const HEIGHT: usize = 90;
const WIDTH: usize = 120;
/// The driver pads each row to a multiple of 64 bytes.
const PITCH: usize = (WIDTH * 3).next_multiple_of(64);
/// The model takes squares of this side.
const SIDE: usize = 64;

/// The driver's stand-in: it lends a buffer as a frame, and gets it back through `free`.
fn capture(mut buffer: Vec<u8>, free: Sender<Vec<u8>>) -> Result<Tensor<u8>, Error> {
    for row in buffer.chunks_mut(PITCH) {
        row[..WIDTH * 3].as_chunks_mut().0.fill([0, 51, 255]);
    }
    let (ptr, len) = (
        NonNull::new(buffer.as_mut_ptr()).expect("a `Vec`"),
        buffer.len(),
    );
    let release = move || drop(free.send(buffer));
    // SAFETY: the callback owns the buffer, and nothing touches it until that runs.
    unsafe { Tensor::from_pitched(ptr, len, [HEIGHT, WIDTH, 3], PITCH, release) }
}

/// Centres every `step`th pixel of a BGR frame on grey, as planar RGB from 0 to 1.
fn letterbox(frame: Tensor<u8>, mut slot: ViewMut<'_, f16>) -> Result<(), Error> {
    let step = Slice::new(.., HEIGHT.max(WIDTH).div_ceil(SIDE));
    let rgb = frame.slice((step, step))?.flip(2)?.permute([2, 0, 1])?;
    let [_, height, width] = rgb.extents()?;
    let (top, left) = ((SIDE - height) / 2, (SIDE - width) / 2);

    slot.fill(f16::from_f32(0.5));
    let mut picture = slot.slice((.., top..top + height, left..left + width))?;
    picture.convert_from(rgb, 1.0 / 255.0, 0.0)
}

/// Prepares ten batches.
pub(crate) fn main() -> Result<(), Error> {
    let pool = Pool::new(1 << 20);
    let (free, returned) = channel();
    let mut buffers = vec![vec![0; HEIGHT * PITCH]; CAMERAS];

    for _ in 0..10 {
        let mut batch = Tensor::<f16>::zeros_in([CAMERAS, 3, SIDE, SIDE], &pool.handle())?;
        let slots = batch.axis_iter_mut(0)?;
        thread::scope(|scope| {
            let workers = Vec::from_iter(slots.zip(buffers.drain(..)).map(|(slot, buffer)| {
                scope.spawn(|| letterbox(capture(buffer, free.clone())?, slot))
            }));
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("no panic"))
        })?;

        // The model would run here. An orange picture lies between grey bars.
        let pixel = |y| [0, 1, 2].map(|channel| batch[[CAMERAS - 1, channel, y, SIDE / 2]]);
        assert_eq!(pixel(SIDE / 2), [1.0, 0.2, 0.0].map(f16::from_f32));
        assert_eq!(pixel(0), [f16::from_f32(0.5); 3]);

        buffers.extend(returned.try_iter());
        assert_eq!(
            buffers.len(),
            CAMERAS,
            "every frame goes back to the driver"
        );
    }

    let stats = pool.stats();
    assert_eq!(
        (stats.misses(), stats.hits()),
        (1, 9),
        "only the first batch is allocated"
    );
    println!(
        "10 batches of {CAMERAS} frames reused one block of {} bytes",
        stats.retained_bytes()
    );
    Ok(())
}
