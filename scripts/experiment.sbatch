#!/usr/bin/env bash
# One shard of an experiment for each task of a job array, numbered from 0. The options go to `gvae experiment`.
#
#   job=$(sbatch --parsable --array=0-7 --gpus=1 scripts/experiment.sbatch results --preset table1)
#   sbatch --dependency=afterok:$job --wrap 'gvae experiment --merge results/part-* --out results/all'
#
# A task that reaches its time limit has saved its finished runs; submit the same array again to go on.
#SBATCH --job-name=gvae
#SBATCH --output=gvae-%A-%a.log
set -euo pipefail
out=${1:?usage: sbatch --array=0-N experiment.sbatch FOLDER OPTIONS...}
shift
# Vulkan ignores CUDA_VISIBLE_DEVICES. Where a task sees all of its node's GPUs, it takes the one that Slurm gave it.
given=${SLURM_JOB_GPUS:-0}
given=${given%%,*}
visible=$("${GVAE:-gvae}" devices | grep '^[0-9]*:' | grep -vc 'software adapter' || true)
if [ -z "${GVAE_ADAPTER:-}" ] && [ "$visible" -gt 1 ] && [ "$given" -lt "$visible" ]; then
    export GVAE_ADAPTER=$given
fi
exec "${GVAE:-gvae}" experiment "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --out "$out/part-$SLURM_ARRAY_TASK_ID"
