#!/usr/bin/env bash
# Unpacks a recent Mesa and its drm-shim from Debian's packages into the folder $1, and installs nothing.
# The shim stands in for the kernel's driver, so that AMD's compiler runs with no GPU.
set -euo pipefail
folder=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$folder"
cd "$work"

# The backports of this release, from the mirror that the system uses.
codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $codename" | sort -u | head -n 1)
printf 'deb %s %s main\n' "$mirror" "$codename" "$mirror" "$codename-backports" >sources.list
options=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
    -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
apt-get "${options[@]}" update
apt-get "${options[@]}" -t "$codename-backports" download mesa-vulkan-drivers mesa-drm-shim libdrm2 libdrm-amdgpu1
for package in *.deb; do dpkg --extract "$package" "$folder"; done
