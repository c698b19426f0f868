"""Finds the noise in one column's frames, and follows it.

state     what is remembered, and for how long
floor     what each frame does to the floor
lines     the floor's narrow peaks, and their age
review    what each span of frames does: a rise of the floor, and the proof that it is noise
noise     what frames of noise alone teach
guess     what counts in the noise's level while nothing is proven or labelled
outlook   what the denoiser is told
tracker   the loops over frames, which call the rest
"""
