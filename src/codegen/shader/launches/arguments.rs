//! The caller's buffers and scalars, and the checks that our own runtime would make of them.

use serde_json::{Value, json};

use super::Describer;
use crate::codegen::shader::identifier;
use crate::ir::{MAX_COORDINATE, Parameter, ParameterKind, dimension_name};

/// Kernels index in 32 bits.
const MAX_BYTES: i64 = 1 << 32;

fn within(value: &Value, least: i64, greatest: i64) -> Value {
    json!(["and", ["lt", least - 1, value], ["lt", value, greatest + 1]])
}

impl Describer<'_> {
    /// Lists the buffers, and returns the scalars.
    pub fn declare_arguments(&mut self) -> Vec<Value> {
        let mut scalars = Vec::new();
        for (Parameter { name, element, kind }, &var) in
            self.module.parameters.iter().zip(&self.module.entry().params[1..])
        {
            let (ty, variable) = (element.to_string(), identifier(self.exprs, var));
            let (role, rank) = match *kind {
                ParameterKind::Input { rank } => ("input", rank),
                ParameterKind::Output { rank } => ("output", rank),
                ParameterKind::Scalar => {
                    scalars.push(json!({ "name": name, "type": ty, "variable": variable }));
                    continue;
                }
            };
            let dimension = |d| {
                let field = |field| format!("{variable}.{}.{field}", dimension_name(d));
                json!({ "min": field("min"), "extent": field("extent"), "stride": field("stride") })
            };
            let buffer = json!({
                "name": name,
                "role": role,
                "type": ty,
                "bytes": format!("{variable}.bytes"),
                "offset": format!("{variable}.offset"),
                "dimensions": (0..rank).map(dimension).collect::<Vec<_>>(),
            });
            self.check_shape(&buffer, &format!("{role} `{name}` of `{}`", self.module.name), element.bytes());
            self.numbers.insert(var, self.buffers.len());
            self.buffers.push(buffer);
        }
        scalars
    }

    fn check_shape(&mut self, buffer: &Value, what: &str, element_bytes: u32) {
        let (bytes, offset) = (&buffer["bytes"], &buffer["offset"]);
        let is_sound = json!(["and", within(bytes, 0, MAX_BYTES), ["eq", ["and", bytes, 3], 0]]);
        self.check(is_sound, format!("the size of {what} must be a multiple of 4 bytes, and at most 4 GiB"));

        let (mut first, mut last, mut is_empty) = (offset.clone(), offset.clone(), json!(0));
        for (d, dimension) in buffer["dimensions"].as_array().into_iter().flatten().enumerate() {
            let [min, extent, stride] = ["min", "extent", "stride"].map(|field| &dimension[field]);
            let [starts, ends] =
                [min, &json!(["add", min, extent])].map(|end| within(end, -MAX_COORDINATE, MAX_COORDINATE));
            let sizes = json!(["and", within(extent, 0, 2 * MAX_COORDINATE), within(stride, -MAX_BYTES, MAX_BYTES)]);
            let limits = "coordinates must lie within ±2^30, and strides within ±2^32";
            let message = format!("{what} is out of range in {}: {limits}", dimension_name(d));
            self.check(json!(["and", ["and", starts, ends], sizes]), message);

            // Beyond these limits the answer is the same, and within them no sum overflows.
            let reach = self.bind(json!(["mul", ["sub", extent, 1], stride]));
            first = json!(["add", first, ["max", ["min", reach, 0], -MAX_BYTES]]);
            last = json!(["add", last, ["min", ["max", reach, 0], MAX_BYTES]]);
            is_empty = json!(["or", is_empty, ["eq", extent, 0]]);
        }
        let ends = json!(["and", ["lt", -1, first], ["lt", last, ["div", bytes, element_bytes]]]);
        let message = format!("{what} has elements outside its memory; check its size, offset and strides");
        self.check(json!(["or", is_empty, ["and", within(offset, 0, MAX_BYTES), ends]]), message);
    }

    pub fn check(&mut self, condition: Value, message: String) {
        self.steps.push(json!({ "do": "check", "condition": condition, "message": [message] }));
    }
}
