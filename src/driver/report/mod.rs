//! A web page that shows a pipeline's loop nest, its lowered code and its profile.

mod html;
mod listing;
mod page;

pub use page::{page, section};
use tintype_runtime::float_mode::IeeeMode;
use tintype_runtime::profiling::Profile;

use super::arguments::listed;
use super::emit::for_reading;
use super::query::describe_call;
use super::{CompileError, InputValues, OutputBuffers, Pipeline};
use crate::ir::{Diagnostic, Location, Target};
use crate::lang::Schedule;

impl<'g, I, O> Pipeline<'g, I, O> {
    /// The page of [`Artifact::StmtHtml`](crate::Artifact::StmtHtml), with what `profile` has of this pipeline on
    /// `target`. The code is shown without the profiler's counters, and the loops have the sizes of a call with
    /// `inputs` and `outputs`, whose contents are not touched.
    ///
    /// ```
    /// # use tintype::{Backend, Buffer, Context, Graph, Pipeline, Target};
    /// let g = Graph::new();
    /// let (pipeline, schedule) = (Pipeline::new("count", (), g.func("ramp", |[x]| x.cast::<u8>())), g.schedule());
    /// let target = "host-profile".parse::<Target>()?.with_backend(Backend::Cranelift);
    /// let (context, mut out) = (Context::new(), Buffer::new([100])?);
    /// pipeline.jit(&schedule, &target)?.run(&context, (), &mut out)?;
    /// let page = pipeline.report(&schedule, &target, &context.take_profile(), (), &mut out)?;
    /// assert!(page.contains("1 call"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn report<'a>(
        &self,
        schedule: &Schedule<'g>,
        target: &Target,
        profile: &Profile,
        inputs: impl InputValues<'a, I>,
        mut outputs: impl OutputBuffers<O>,
    ) -> Result<String, CompileError> {
        let (location, _mode) = (Location::caller(), IeeeMode::enter());
        let mistake = |cause: String, remedy| CompileError::from(vec![Diagnostic::new(location, cause, remedy)]);
        let variant = self.variant(schedule, target.with_profile(false))?;
        let module = for_reading(&variant)?;

        let (values, buffers) = listed(inputs, &mut outputs);
        let call = describe_call(&variant.program, &variant.signature, &values, &buffers)
            .map_err(|cause| mistake(cause, "pass what the profiled calls were given"))?;

        let (name, profiled) = (html::printable(&module.name), target.with_profile(true).to_string());
        let Some(own) = profile.pipelines.iter().find(|each| each.name == name && each.target == profiled) else {
            let cause = format!("the profile has no call of `{name}` on `{profiled}`");
            return Err(mistake(cause, "compile for that target and run it, before `take_profile`"));
        };
        Ok(page(&module.name, &section(&variant, &module, &call, Some((profile, own)))?))
    }
}
