//! Memory for kernels' code. A page that has held a kernel is kept for the next one, because
//! mapping, touching and unmapping a new one takes a fifth as long as compiling a small kernel.

use std::io;

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::{ModuleError, ModuleResult};
use memmap2::{Mmap, MmapMut};
use parking_lot::Mutex;

/// Nearly all kernels fit. A larger one gets a mapping of its own size, which is not kept.
const PAGE: usize = 4096;
const MOST_SPARE: usize = 256;

/// Never waited for, since a forked process may have inherited it locked.
static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// One kernel's pages, which are never writable and executable at once.
#[derive(Default)]
pub(crate) struct CodePages {
    writable: Vec<MmapMut>,
    executable: Vec<Mmap>,
}

impl JITMemoryProvider for CodePages {
    /// Kernels have no data, and no alignment that a page lacks.
    fn allocate(&mut self, size: usize, _: u64, _: JITMemoryKind) -> io::Result<*mut u8> {
        let spare = (size <= PAGE).then(|| SPARE.try_lock()?.pop()).flatten();
        let mut pages = spare.map_or_else(|| MmapMut::map_anon(size.max(PAGE)), Ok)?;
        let start = pages.as_mut_ptr();
        self.writable.push(pages);
        Ok(start)
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        for pages in self.writable.drain(..) {
            self.executable.push(pages.make_exec().map_err(|err| ModuleError::Allocation { err })?);
        }
        Ok(())
    }

    unsafe fn free_memory(&mut self) {
        for page in self.executable.drain(..).filter(|pages| pages.len() == PAGE) {
            if let Ok(page) = page.make_mut()
                && let Some(mut spare) = SPARE.try_lock().filter(|it| it.len() < MOST_SPARE)
            {
                spare.push(page);
            }
        }
    }
}
