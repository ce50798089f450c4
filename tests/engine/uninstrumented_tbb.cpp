// ThreadSanitizer sees the `memmove` and `memset` calls in TBB's binaries, but not the spin locks
// around them. This hides the C library calls that those binaries make themselves, and nothing in
// the tasks that they run.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libtbb.so\ncalled_from_lib:libtbbmalloc.so\n";
}
