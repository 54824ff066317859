//! A model of views that has no strides: it lists where every element lies.

/// A view operation. Its arguments may be out of range.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Slice(usize, Range),
    Select(usize, usize),
    Permute(Vec<usize>),
    Flip(usize),
    Unsqueeze(usize),
    Diagonal(usize, usize),
    Reshape(Vec<usize>),
    Broadcast(Vec<usize>),
    Windows(usize, usize, usize),
}

/// A start, an end and a step.
pub(crate) type Range = (usize, usize, isize);

#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub(crate) shape: Vec<usize>,
    /// The offset of each element, in row-major order.
    pub(crate) offsets: Vec<usize>,
}

/// Calls `visit` on each index of `shape`, in row-major order.
pub(crate) fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..len_of(shape) {
        visit(&index);
        for (position, &extent) in index.iter_mut().zip(shape).rev() {
            *position = (*position + 1) % extent;
            if *position > 0 {
                break;
            }
        }
    }
}

pub(crate) fn len_of(shape: &[usize]) -> usize {
    (shape.iter()).fold(1, |len, &extent| len.saturating_mul(extent))
}

impl Places {
    pub(crate) fn row_major(shape: &[usize]) -> Self {
        let (shape, offsets) = (shape.to_vec(), (0..len_of(shape)).collect());
        Self { shape, offsets }
    }

    /// A view of `shape`. For one of its indices and one of our axes, `source` gives our position.
    fn map(&self, shape: Vec<usize>, source: impl Fn(&[usize], usize) -> usize) -> Self {
        let mut offsets = Vec::new();
        for_each_index(&shape, |index| {
            let axes = self.shape.iter().enumerate();
            let at = axes.fold(0, |at, (axis, extent)| at * extent + source(index, axis));
            offsets.push(self.offsets[at]);
        });
        Self { shape, offsets }
    }

    /// The slices `picks` along `axis`, if they exist.
    pub(crate) fn gather(&self, axis: usize, picks: &[usize]) -> Option<Self> {
        let mut shape = self.shape.clone();
        let extent = std::mem::replace(shape.get_mut(axis)?, picks.len());
        let source = |i: &[usize], k| if k == axis { picks[i[k]] } else { i[k] };
        (picks.iter().all(|&pick| pick < extent)).then(|| self.map(shape, source))
    }

    /// The result of `op`, or `None` if the library must refuse it.
    pub(crate) fn apply(&self, op: &Op) -> Option<Self> {
        let (mut shape, rank) = (self.shape.clone(), self.shape.len());
        let with_shape = |shape, offsets| Some(Self { shape, offsets });
        match *op {
            Op::Slice(axis, (start, end, step)) => {
                (start <= end && end <= *shape.get(axis)? && step != 0).then_some(())?;
                let picks: Vec<_> = match step {
                    1.. => (start..end).step_by(step.unsigned_abs()).collect(),
                    _ => (start..end).rev().step_by(step.unsigned_abs()).collect(),
                };
                self.gather(axis, &picks)
            }
            Op::Select(axis, index) => {
                let offsets = self.gather(axis, &[index])?.offsets;
                shape.remove(axis);
                with_shape(shape, offsets)
            }
            Op::Permute(ref axes) => {
                (axes.len() == rank).then_some(())?;
                let inverse = (0..rank).map(|axis| axes.iter().position(|&it| it == axis));
                let inverse: Vec<_> = inverse.collect::<Option<_>>()?;
                let shape = axes.iter().map(|&axis| shape[axis]).collect();
                Some(self.map(shape, |i, k| i[inverse[k]]))
            }
            Op::Flip(axis) => self.apply(&Op::Slice(axis, (0, *shape.get(axis)?, -1))),
            Op::Unsqueeze(axis) => {
                (axis <= rank).then(|| shape.insert(axis, 1))?;
                with_shape(shape, self.offsets.clone())
            }
            Op::Diagonal(a, b) => {
                let len = *shape.get(a)?.min(shape.get(b).filter(|_| a != b)?);
                let kept = Vec::from_iter((0..rank).filter(|&axis| axis != a && axis != b));
                let shape = kept.iter().map(|&axis| shape[axis]).chain([len]).collect();
                let place = |k| kept.iter().position(|&it| it == k).unwrap_or(rank - 2);
                Some(self.map(shape, |i, k| i[place(k)]))
            }
            Op::Reshape(ref shape) => {
                (len_of(shape) == self.offsets.len()).then_some(())?;
                with_shape(shape.clone(), self.offsets.clone())
            }
            Op::Broadcast(ref to) => {
                let added = to.len().checked_sub(rank)?;
                let fits = (0..rank).all(|k| shape[k] == 1 || shape[k] == to[added + k]);
                fits.then(|| self.map(to.clone(), |i, k| i[added + k] % shape[k]))
            }
            Op::Windows(axis, size, step) => {
                let spare = shape.get(axis)?.checked_sub(size).filter(|_| size > 0)?;
                shape[axis] = spare.checked_div(step)? + 1;
                shape.push(size);
                let source = |i: &[usize], k| {
                    if k == axis {
                        i[k] * step + i[rank]
                    } else {
                        i[k]
                    }
                };
                Some(self.map(shape, source))
            }
        }
    }
}
