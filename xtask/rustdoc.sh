#!/bin/sh
# A stable rustdoc ignores the error code of a `compile_fail` test. This one checks it.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
