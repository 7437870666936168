//! A chip's size, from the Vulkan extensions that AMD and NVIDIA have for it.

use ash::{amd, nv, vk};

/// The compute units or multiprocessors, if the driver says.
pub(super) fn count(adapter: &wgpu::Adapter) -> Option<usize> {
    // SAFETY: the handle is only queried, and is dropped before the adapter.
    let vulkan = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (vulkan.shared_instance(), vulkan.physical_device_capabilities());
    if instance.instance_api_version().min(device.properties().api_version) < vk::API_VERSION_1_1 {
        return None;
    }
    let mut amd_cores = vk::PhysicalDeviceShaderCorePropertiesAMD::default();
    let mut nvidia_cores = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
    let mut properties = vk::PhysicalDeviceProperties2::default();
    if device.supports_extension(amd::shader_core_properties::NAME) {
        properties = properties.push_next(&mut amd_cores);
    } else if device.supports_extension(nv::shader_sm_builtins::NAME) {
        properties = properties.push_next(&mut nvidia_cores);
    }
    // SAFETY: Vulkan 1.1 has this call, and the device has the extension of the one structure in the chain.
    unsafe { instance.raw_instance().get_physical_device_properties2(vulkan.raw_physical_device(), &mut properties) };
    let arrays = amd_cores.shader_engine_count * amd_cores.shader_arrays_per_engine_count;
    let count = arrays * amd_cores.compute_units_per_shader_array + nvidia_cores.shader_sm_count;
    (count > 0).then_some(count as usize)
}
