# shellcheck shell=bash
# Sourced by the other scripts. On Linux with no Vulkan driver, installs Mesa's software driver.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_vulkan() {
    PATH="$PATH:/sbin:/usr/sbin" ldconfig -p | grep 'libvulkan\.so\.1' >/dev/null || return 1
    [ -n "${VK_ICD_FILENAMES:-}${VK_DRIVER_FILES:-}" ] && return
    compgen -G '/usr/share/vulkan/icd.d/*.json' >/dev/null || compgen -G '/etc/vulkan/icd.d/*.json' >/dev/null
}

if [ "$(uname)" = Linux ] && ! has_vulkan; then
    echo "There is no Vulkan driver here. Installing Mesa's drivers, which include a software one that needs no GPU." >&2
    if command -v apt-get >/dev/null; then
        as_root apt-get update -qq
        as_root apt-get install -y -qq libvulkan1 mesa-vulkan-drivers
    elif command -v dnf >/dev/null; then
        as_root dnf install -y vulkan-loader mesa-vulkan-drivers
    elif command -v pacman >/dev/null; then
        as_root pacman -S --needed --noconfirm vulkan-icd-loader vulkan-swrast
    else
        echo "Install the Vulkan loader and Mesa's lavapipe with your package manager, then run this again." >&2
        exit 1
    fi
fi

# Mesa 26 is several times faster than Debian 12's 22.3, so it is fetched where micromamba is at hand. Sets LAVAPIPE.
recent_lavapipe() {
    local folder="${XDG_CACHE_HOME:-$HOME/.cache}/gvae/lavapipe-26"
    LAVAPIPE="$folder/share/vulkan/icd.d/lvp_icd.$(uname -m).json"
    [ -f "$LAVAPIPE" ] && return
    command -v micromamba >/dev/null || return 1
    echo "Installing Mesa 26's software driver from conda-forge in $folder." >&2
    micromamba create -q -y -p "$folder" -c conda-forge 'mesa-lavapipe=26' >&2
}

# Without a GPU, and unless a driver was chosen, the recent software driver is the best there is.
if [ "$(uname)" = Linux ] && [ -z "${VK_ICD_FILENAMES:-}${VK_DRIVER_FILES:-}" ] &&
    ! compgen -G '/dev/dri/render*' >/dev/null && [ ! -e /dev/nvidiactl ] && [ ! -e /dev/dxg ] && recent_lavapipe; then
    export VK_ICD_FILENAMES="$LAVAPIPE"
fi
