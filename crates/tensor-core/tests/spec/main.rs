//! The tensor types through their public API: layouts, ownership, dtypes, copies and hostile elements.

mod copies;
mod dtypes;
mod hostile;
mod layouts;
mod ownership;
mod support;
mod threads;
mod types;
