//! Every variant of every kernel, translated for the back ends that cannot be run on every machine.

use std::collections::BTreeSet;

use greenwave::check::cases;
use greenwave::kernel::{Choices, Limits, Precision, Variant};
use greenwave::models::Setup;
use greenwave::plan::{Plan, Target};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rayon::prelude::*;

use crate::plans::{astgcn, gman, update};

/// Each kernel's name and WGSL.
fn kernels() -> BTreeSet<(String, String)> {
    let gpu = Limits { subgroup: Some((32, 32)), matrix_tile: Some(16), ..Limits::HARDWARE };
    let ways = Variant::ALL.into_iter().filter(|&variant| variant != Variant::Wide).map(|variant| (variant, gpu));
    let apple = Limits { subgroup: Some((4, 64)), matrix_tile: Some(8), ..gpu };
    let software = Limits { subgroup: Some((8, 8)), software: true, ..gpu };
    let mut kernels = BTreeSet::new();
    for (variant, limits) in ways.chain([(Variant::Cooperative, apple), (Variant::Wide, software)]) {
        let precision = if variant == Variant::Cooperative { Precision::F16 } else { Precision::F32 };
        let target = Target { choices: Choices::everywhere(variant), ..Target::new(limits) };
        let of_cases = cases::table().into_iter().map(|case| Plan::new(&case.tape(precision), &target).unwrap());
        let setup = Setup { precision, choices: target.choices.clone(), ..Setup::default() };
        let of_models = [astgcn(307), gman(325)].map(|network| update(network, setup.clone()).plan(limits).unwrap().1);
        for kernel in of_cases.chain(of_models).flat_map(|plan| plan.kernels) {
            kernels.insert((kernel.name.clone(), kernel.source().unwrap()));
        }
    }
    kernels
}

/// The bytes of the workgroup variables.
fn workgroup_bytes(module: &naga::Module) -> u32 {
    let shared = module.global_variables.iter().filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
    shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).sum()
}

#[test]
fn kernels_translate_to_spirv_msl_and_hlsl() {
    // `SPIRV_DIR` keeps the modules, for `spirv-val`.
    let folder = std::env::var_os("SPIRV_DIR").map(std::path::PathBuf::from);
    Vec::from_iter(kernels()).par_iter().enumerate().for_each(|(index, (name, source))| {
        let module = naga::front::wgsl::parse_str(source)
            .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).expect(name);
        assert!(
            workgroup_bytes(&module) as usize <= Limits::HARDWARE.workgroup_bytes,
            "{name} needs too much workgroup memory"
        );
        assert!(module.entry_points[0].workgroup_size[0] <= 256, "{name} has too many threads");

        let words = spv::write_vec(&module, &info, &spv::Options { lang_version: (1, 6), ..Default::default() }, None)
            .expect(name);
        if let Some(folder) = &folder {
            std::fs::write(folder.join(format!("{index}-{name}.spv")), bytemuck::cast_slice(&words)).unwrap();
        }
        // Metal's cooperative matrices are 8 by 8, and DX12 has none.
        if !source.contains("coop_mat16x16") {
            let options = msl::Options { lang_version: (3, 0), fake_missing_bindings: true, ..Default::default() };
            let (_, translated) = msl::write_string(&module, &info, &options, &Default::default()).expect(name);
            assert!(translated.entry_point_names.iter().all(Result::is_ok), "{name}");
        }
        if !source.contains("coop_mat") {
            let options = hlsl::Options {
                shader_model: hlsl::ShaderModel::V6_2,
                fake_missing_bindings: true,
                ..Default::default()
            };
            let translated = hlsl::Writer::new(String::new(), &options, &Default::default())
                .write(&module, &info, None)
                .expect(name);
            assert!(translated.entry_point_names.iter().all(Result::is_ok), "{name}");
        }
    });
}
