//! Compiles kernels for this processor, and keeps recent ones.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shardlift_builtins::call;
use shardlift_plan::{Error, Result};

use crate::code_pages::CodePages;

/// How hard to work on a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effort {
    /// For so few rows that compiling takes longer than running.
    Quick,
    Thorough,
}

/// A kernel before it is compiled.
#[derive(Clone)]
pub struct KernelIr {
    pub name: String,
    pub(crate) function: Function,
    pub(crate) effort: Effort,
    /// What status `-2 - n` means. Status -1 means the error in the context.
    pub(crate) errors: Vec<Error>,
}

/// `(slots, start, end, context)`: handles rows `start..end`, and returns how many it put out.
type Entry = unsafe extern "C" fn(*mut usize, usize, usize, &mut call::Context) -> isize;

/// A kernel's machine code.
pub struct Code {
    entry: Entry,
    module: Mutex<Option<JITModule>>,
}

impl KernelIr {
    pub fn clif(&self) -> String {
        self.function.display().to_string()
    }

    /// Runs this kernel's `code` over `rows`, and says how many rows it put out.
    ///
    /// # Safety
    /// `slots` must be filled as the kernel's program says, for at least these rows.
    #[inline]
    pub unsafe fn run(
        &self,
        code: &Code,
        slots: &mut [usize],
        rows: std::ops::Range<usize>,
        context: &mut call::Context,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        let status = unsafe { (code.entry)(slots.as_mut_ptr(), rows.start, rows.end, context) };
        usize::try_from(status).map_err(|_| {
            let error =
                self.errors.get((-2 - status) as usize).cloned().or_else(|| context.error.take());
            error.unwrap_or_else(|| Error::internal("a kernel failed without a reason"))
        })
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // Under `perf`, which sets this variable, an address must keep the name it was given.
        static IS_PROFILED: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("PERF_BUILDID_DIR").is_some());
        match self.module.get_mut().take() {
            // SAFETY: running the code borrows `self`, so nothing is running it.
            Some(module) if !*IS_PROFILED => unsafe { module.free_memory() },
            module => std::mem::forget(module),
        }
    }
}

pub struct Compiler {
    quick: OwnedTargetIsa,
    thorough: OwnedTargetIsa,
    cache: Mutex<Cache>,
}

thread_local! {
    /// Reused for the sake of its allocations.
    static CONTEXT: RefCell<Context> = RefCell::new(Context::new());
}

impl Compiler {
    pub fn new() -> Result<Self> {
        let isa = |opt_level, regalloc_algorithm| {
            let checked = if cfg!(debug_assertions) { "true" } else { "false" };
            let mut flags = settings::builder();
            for (name, value) in [
                ("opt_level", opt_level),
                ("regalloc_algorithm", regalloc_algorithm),
                ("enable_verifier", checked),
                ("unwind_info", "false"),
                ("enable_probestack", "true"),
                ("probestack_strategy", "inline"),
            ] {
                flags.set(name, value).map_err(Error::internal)?;
            }
            let native =
                cranelift_native::builder().map_err(|_| Error::unsupported("this processor"))?;
            native.finish(settings::Flags::new(flags)).map_err(Error::internal)
        };
        Ok(Self {
            quick: isa("none", "single_pass")?,
            thorough: isa("speed", "backtracking")?,
            cache: Mutex::default(),
        })
    }

    pub(crate) fn isa(&self, effort: Effort) -> &OwnedTargetIsa {
        match effort {
            Effort::Quick => &self.quick,
            Effort::Thorough => &self.thorough,
        }
    }

    pub fn compile(&self, kernel: &KernelIr, use_cache: bool) -> Result<Arc<Code>> {
        let key = use_cache.then(|| Key(kernel.effort, kernel.function.stencil.clone()));
        if let Some(code) = key.as_ref().and_then(|key| self.cache.lock().get(key)) {
            return Ok(code);
        }
        let code =
            Arc::new(self.build(kernel).map_err(|error| Error::internal(format!("{error:?}")))?);
        if let Some(key) = key {
            self.cache.lock().insert(key, code.clone());
        }
        Ok(code)
    }

    fn build(&self, kernel: &KernelIr) -> Result<Code, Box<cranelift_module::ModuleError>> {
        let isa = self.isa(kernel.effort).clone();
        let mut builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
        // Other processors must be told when code changes, which Cranelift's own memory does.
        if cfg!(target_arch = "x86_64") {
            builder.memory_provider(Box::new(CodePages::default()));
        }
        let mut module = JITModule::new(builder);
        let id =
            module.declare_function(&kernel.name, Linkage::Local, &kernel.function.signature)?;
        CONTEXT.with_borrow_mut(|context| {
            context.clear();
            context.func.clone_from(&kernel.function);
            module.define_function(id, context).map_err(Box::new)
        })?;
        module.finalize_definitions()?;
        // SAFETY: the emitter gave the function this signature.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Ok(Code { entry, module: Mutex::new(Some(module)) })
    }

    pub fn assembly(&self, kernel: &KernelIr) -> Result<String> {
        let mut context = Context::for_function(kernel.function.clone());
        context.set_disasm(true);
        let compiled = context.compile(&**self.isa(kernel.effort), &mut Default::default());
        Ok(compiled
            .map_err(|error| Error::internal(error.inner))?
            .vcode
            .clone()
            .unwrap_or_default())
    }
}

/// A kernel's instructions are all that its code depends on: whatever it assumed is in them.
#[derive(PartialEq, Hash)]
struct Key(Effort, FunctionStencil);

impl Eq for Key {}

/// When the recent kernels grow too many they become the old ones, and the old ones go.
#[derive(Default)]
struct Cache {
    recent: FxHashMap<Key, Arc<Code>>,
    old: FxHashMap<Key, Arc<Code>>,
    /// Of the recent kernels.
    size: usize,
}

impl Cache {
    /// In instructions, of which a kernel counts at least a page's worth.
    const GENERATION: usize = 200_000;
    const LEAST_SIZE: usize = 200;

    fn get(&mut self, key: &Key) -> Option<Arc<Code>> {
        if let Some((key, code)) = self.old.remove_entry(key) {
            self.insert(key, code);
        }
        self.recent.get(key).cloned()
    }

    fn insert(&mut self, key: Key, code: Arc<Code>) {
        if self.size > Self::GENERATION {
            self.old = std::mem::take(&mut self.recent);
            self.size = 0;
        }
        self.size += key.1.dfg.num_insts().max(Self::LEAST_SIZE);
        self.recent.insert(key, code);
    }
}
