//! Vendors' binaries, read back with the vendors' tools.

use std::process::Command;
use std::{env, fs};

use tintype_spirv::{BuildError, Source};

use crate::programs::{POCL, has, has_amdgpu_tools, has_ptx_tools, succeed};

const KERNELS: &str = "
    kernel void scale(global float *values, float gain, local int *shared, constant uchar *table) {
        size_t index = get_global_id(0) + get_global_offset(1);
        shared[get_local_id(0)] = table[index];
        barrier(CLK_LOCAL_MEM_FENCE);
        values[index] = exp(values[index]) * gain + shared[0];
    }
    __attribute__((noinline)) int twice(long x) { return 2 * x; }
    kernel __attribute__((reqd_work_group_size(512, 1, 1))) void count(global int *total, long step) {
        atomic_add(total, twice(step));
    }";

fn kernels() -> Source {
    Source::new(KERNELS, "-cl-std=CL1.2")
}

fn printing() -> Source {
    Source::new(r#"kernel void say(int x) { printf("%d\n", x + get_work_dim()); }"#, "")
}

/// The code object's metadata, as YAML.
pub fn metadata(code_object: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, code_object).unwrap();
    succeed(Command::new("llvm-readelf-19").arg("--notes").arg(file.path()))
}

pub fn values<'a>(metadata: &'a str, key: &str) -> Vec<&'a str> {
    let value = |line: &'a str| Some(line.trim_start_matches([' ', '-']).strip_prefix(key)?.strip_prefix(':')?.trim());
    metadata.lines().filter_map(value).collect()
}

pub fn assemble(ptx: &[u8], architecture: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (source, cubin) = (folder.path().join("in.ptx"), folder.path().join("out.cubin"));
    fs::write(&source, ptx).unwrap();
    let ptxas = env::var_os("PTXAS").unwrap_or("ptxas".into());
    succeed(Command::new(ptxas).args(["--gpu-name", architecture, "-o"]).args([&cubin, &source]));
    assert!(fs::read(cubin).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn code_objects_list_their_kernels_and_arguments() {
    if !has_amdgpu_tools() {
        return;
    }
    for (architecture, wave) in [("gfx90a", "64"), ("gfx1030", "32"), ("gfx90a:xnack-", "64")] {
        let code = kernels().to_amdgpu(architecture).unwrap();
        assert_eq!(code[16..20], [3, 0, 224, 0], "a shared object, for AMDGPU");
        let metadata = metadata(&code);
        assert!(values(&metadata, "amdhsa.target")[0].trim_matches('\'').ends_with(architecture), "{metadata}");
        assert_eq!(values(&metadata, ".symbol"), ["scale.kd", "count.kd"]);
        assert_eq!(values(&metadata, ".wavefront_size"), [wave; 2]);
        assert_eq!(values(&metadata, ".max_flat_workgroup_size"), ["256", "512"]);
        let [kinds, offsets, sizes] = [".value_kind", ".offset", ".size"].map(|key| values(&metadata, key));
        let arguments: Vec<_> = (0..kinds.len())
            .filter(|&index| !kinds[index].starts_with("hidden_"))
            .map(|index| format!("{} {}+{}", kinds[index], offsets[index], sizes[index]))
            .collect();
        let scale = ["global_buffer 0+8", "by_value 8+4", "dynamic_shared_pointer 12+4", "global_buffer 16+8"];
        assert_eq!(arguments, [&scale[..], &["global_buffer 0+8", "by_value 8+8"]].concat());
        // The libraries look for the global offset where version 4 puts it.
        assert_eq!((kinds[4], offsets[4]), ("hidden_global_offset_x", "24"));
    }
    assert_eq!(kernels().to_amdgpu("gfx90a"), kernels().to_amdgpu("gfx90a"));
}

#[test]
fn code_objects_keep_printf_and_the_features_of_opencl_3() {
    if !has_amdgpu_tools() {
        return;
    }
    let metadata = metadata(&printing().to_amdgpu("gfx90a").unwrap());
    assert!(metadata.contains("hidden_printf_buffer") && metadata.contains(r"%d\n"), "{metadata}");
    let text = "global int calls;
        void add(generic atomic_int *to) { atomic_fetch_add(to, work_group_reduce_add(calls++)); }
        kernel void modern(global atomic_int *total) { add(total); }";
    let code = Source::new(text, "-cl-std=CL3.0").to_amdgpu("gfx1030").unwrap();
    assert_eq!(values(&self::metadata(&code), ".symbol"), ["modern.kd"]);
}

#[test]
fn ptx_passes_ptxas_or_names_what_is_missing() {
    if !has_ptx_tools() {
        return;
    }
    for architecture in ["sm_60", "sm_90"] {
        let ptx = kernels().to_ptx(architecture).unwrap();
        for line in [&format!(".target {architecture}"), ".entry scale(", ".entry count(", "%envreg3;", "%envreg4;"] {
            assert!(ptx.contains(line), "{ptx}");
        }
        assemble(ptx.as_bytes(), architecture);
    }
    let error = printing().to_ptx("sm_80").unwrap_err();
    assert!(error.to_string().contains("calls `get_work_dim`, `printf`, which"), "{error}");
}

#[test]
fn ptx_has_the_built_ins_that_libclc_lacks() {
    if !has_ptx_tools() {
        return;
    }
    let text = "kernel void gaps(global ulong *wide, local long *near, global float2 *x, global uchar *narrow) {
        narrow[0] = mad_hi(narrow[1], narrow[2], narrow[3]);
        wide[1] = atom_min(wide, 5ul) + atom_max(near, -5l) + atom_inc(wide) + atom_xchg(near, 1l) + atom_cmpxchg(wide, 1ul, 2ul);
        atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device);
        x[0] = native_exp(x[1]) + native_log2(x[2]) + native_sin(x[3]) + native_sqrt(x[4]) + native_rsqrt(x[5]);
    }";
    let ptx = Source::new(text, "-cl-std=CL2.0").to_ptx("sm_70").unwrap();
    for instruction in
        ["global.min.u64", "shared.max.s64", "global.add.u64", "shared.exch.b64", "global.cas.b64", "membar.sys"]
    {
        assert!(ptx.contains(instruction), "no {instruction} in {ptx}");
    }
    assemble(ptx.as_bytes(), "sm_70");
}

#[test]
fn mistakes_are_told_apart() {
    if !(has_amdgpu_tools() && has_ptx_tools() && has(&[POCL])) {
        return;
    }
    let wrong = Source::new("kernel void wrong() { absent = 1; }", "");
    for error in [wrong.to_amdgpu("gfx90a").err(), wrong.to_ptx("sm_80").err(), wrong.to_device_binary("0").err()] {
        assert!(matches!(&error, Some(BuildError::Refused(log)) if log.contains("absent")), "{error:?}");
    }
    for name in ["gfx1", "sm_1", "", "gfx90a -v", "sm_80 -v", "--help", "@file", "gfx90a;true"] {
        for error in [kernels().to_amdgpu(name).err(), kernels().to_ptx(name).err()] {
            assert!(
                matches!(&error, Some(BuildError::Argument(why)) if why.contains(&format!("`{name}`"))),
                "{error:?}"
            );
        }
    }
    for options in ["-o elsewhere", "@file", "-D @file", "-Xclang"] {
        let source = Source::new(KERNELS, options);
        for error in [source.to_amdgpu("gfx90a").err(), source.to_ptx("sm_80").err()] {
            assert!(
                matches!(&error, Some(BuildError::Argument(why)) if why.contains("not a build option")),
                "{error:?}"
            );
        }
    }
}
