// Runs a pipeline's exported WGSL on WebGPU, as its description of launches says. docs/shaders.md defines both.

const bits = new BigInt64Array(1), f64 = new Float64Array(bits.buffer);
const word = new Uint32Array(1), f32 = new Float32Array(word.buffer);
const F = a => (bits[0] = a, f64[0]), I = x => (f64[0] = x, bits[0]);
const operations = {
  add: (a, b) => a + b, sub: (a, b) => a - b, mul: (a, b) => a * b, div: (a, b) => a / b,
  and: (a, b) => a & b, or: (a, b) => a | b, xor: (a, b) => a ^ b, shl: (a, b) => a << b, shr: (a, b) => a >> b,
  min: (a, b) => a < b ? a : b, max: (a, b) => a > b ? a : b,
  lt: (a, b) => a < b, eq: (a, b) => a == b, select: (a, b, c) => a ? b : c,
  fadd: (a, b) => I(F(a) + F(b)), fsub: (a, b) => I(F(a) - F(b)),
  fmul: (a, b) => I(F(a) * F(b)), fdiv: (a, b) => I(F(a) / F(b)),
  fsqrt: a => I(Math.sqrt(F(a))), ffloor: a => I(Math.floor(F(a))),
  flt: (a, b) => F(a) < F(b), feq: (a, b) => F(a) == F(b),
  itof: a => I(Number(a)), ftoi: a => Math.trunc(F(a)),
  widen: a => (word[0] = Number(a), I(f32[0])), narrow: a => (f32[0] = F(a), word[0]),
};
const shown = { i64: a => a, u64: a => BigInt.asUintN(64, a), f32: a => F(operations.widen(a)), f64: F };

// Gives a function of the scalars' bits, and of { buffer, offset, dimensions: [[min, extent, stride], ..] }
// for each input and output.
export function load(device, code, description) {
  if (description.version > 2) throw new Error("unknown version");
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const make = size => device.createBuffer({ size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST });
  const upload = words => {
    const buffer = make(4 * words.length);
    device.queue.writeBuffer(buffer, 0, Uint32Array.from(words));
    return buffer;
  };
  const submit = record => {
    const encoder = device.createCommandEncoder();
    record(encoder);
    device.queue.submit([encoder.finish()]);
  };
  const module = device.createShaderModule({ code });
  const kernels = description.kernels.map(kernel =>
    device.createComputePipeline({ layout: "auto", compute: { module, entryPoint: kernel.entry } }));
  const tables = description.buffers.map(buffer => buffer.words && upload(buffer.words));

  return async (scalars, views) => {
    const variables = new Map(), buffers = [...tables], copies = [];
    const set = (name, value) => variables.set(name, BigInt.asIntN(64, BigInt(value)));
    description.scalars.forEach((scalar, i) => set(scalar.variable, scalars[i]));
    views.forEach((view, i) => {
      const { bytes, offset, dimensions } = description.buffers[i];
      buffers[i] = view.buffer, set(bytes, view.buffer.size), set(offset, view.offset);
      dimensions.forEach((d, j) => [d.min, d.extent, d.stride].forEach((name, k) => set(name, view.dimensions[j][k])));
    });
    const apply = (name, args) => name == "word" ? copies[args[0]][args[1]] : operations[name](...args);
    const value = e => typeof e == "string" ? variables.get(e)
      : BigInt.asIntN(64, BigInt(Array.isArray(e) ? apply(e[0], e.slice(1).map(value)) : e));
    const low = e => Number(BigInt.asUintN(32, value(e)));

    const actions = { // Each gives true once the call has returned, or "break".
      let: s => void set(s.variable, value(s.value)),
      if: s => run(value(s.condition) ? s.then : s.else),
      for: async s => {
        for (let i = value(s.from), to = value(s.to); i < to; i += value(s.by)) {
          const stop = (set(s.variable, i), await run(s.steps));
          if (stop) return stop == "break" ? undefined : stop;
        }
      },
      break: () => "break",
      check: s => {
        if (!value(s.condition)) throw new Error(s.message.map(m => m.type ? shown[m.type](value(m.value)) : m).join(""));
      },
      return: () => true,
      allocate: s => void (buffers[s.buffer] = make(Number(value(s.bytes)))),
      free: s => buffers[s.buffer].destroy(),
      write: s => device.queue.writeBuffer(buffers[s.buffer], 4 * low(s.word), Uint32Array.of(low(s.value))),
      read: async s => {
        const copy = device.createBuffer({ size: buffers[s.buffer].size, usage: MAP_READ | COPY_DST });
        submit(encoder => encoder.copyBufferToBuffer(buffers[s.buffer], 0, copy, 0, copy.size));
        await copy.mapAsync(GPUMapMode.READ);
        copies[s.buffer] = new Uint32Array(copy.getMappedRange().slice(0));
      },
      launch: s => submit(encoder => {
        const bound = [upload(s.uniforms.map(low)), ...s.buffers.map(i => buffers[i])];
        const entries = bound.map((buffer, binding) => ({ binding, resource: { buffer } }));
        const kernel = kernels[s.kernel], pass = encoder.beginComputePass();
        pass.setPipeline(kernel);
        pass.setBindGroup(0, device.createBindGroup({ layout: kernel.getBindGroupLayout(0), entries }));
        pass.dispatchWorkgroups(...s.grid.map(low));
        pass.end();
      }),
    };
    const run = async steps => { for (const step of steps) { const stop = await actions[step.do](step); if (stop) return stop; } };
    await run(description.steps);
  };
}
