//! Builds the candidates' CUDA kernels on the threads that compile them, and each kernel once.
//!
//! A context would build them one after another, at each candidate's first call, though most are those of the best so far.

use std::sync::Mutex;

use tintype_runtime::bundle::{Api, Bundle, Form, Image, Kernel};

use crate::ir::Map;

/// By their PTX.
#[derive(Default)]
pub struct Cubins(Mutex<Map<Vec<u8>, (Form, Kernel)>>);

impl Cubins {
    /// The context builds the PTX itself if this fails, or is for another kind of GPU than its own.
    pub fn add_to(&self, bundle: &mut Bundle) {
        let Some(portable) = bundle.image(&Form::portable(Api::Cuda)).filter(|_| bundle.constants == 0) else { return };
        let known = || self.0.lock().expect("no thread has panicked");
        let kernels = portable.kernels.iter().filter(|kernel| !known().contains_key(&kernel.code)).cloned().collect();
        let new = Image { form: portable.form.clone(), kernels };
        if !new.kernels.is_empty() {
            let Ok(Image { form, kernels }) = tintype_runtime::build_binary(&new, "cuda") else { return };
            known().extend(new.kernels.into_iter().zip(kernels).map(|(ptx, cubin)| (ptx.code, (form.clone(), cubin))));
        }
        let (forms, kernels): (Vec<Form>, Vec<Kernel>) =
            portable.kernels.iter().map(|kernel| known()[&kernel.code].clone()).unzip();
        if let Some(form) = forms.into_iter().next().filter(|form| bundle.image(form).is_none()) {
            bundle.images.push(Image { form, kernels });
        }
    }
}
