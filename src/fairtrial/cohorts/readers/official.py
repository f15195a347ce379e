"""What is known of the published data sets: checksums, and sizes for planning."""

from fairtrial.cohorts.folder import Folder

# The publishers give none, so these come from independent copies that agree. MedMNIST's package has its own.
SHA256 = {
    "isic2019": {
        "ISIC_2019_Training_Input.zip": "5075020b720c8f1b9b7f3ff85326c55ce0435e5906c41fbd338994feef886df1",
        "ISIC_2019_Training_GroundTruth.csv": "aa88e9638fe4df9ef330dc4ba22fa4bd475c44af692fffb870c73091ab25cdcd",
        "ISIC_2019_Training_Metadata.csv": "d93994a8ed201d474de9a7af7e17ec30929cbc4a5220659ecbde17cbe83e9316",
    },
    "fairvlmed": {
        "dataset.zip": "01bbfba4d38dbda8da24e5f73ba4e20b3cbfe91ff9dd4eb03e72ef4196ff7153",
        "data_summary.csv": "d3e32b972c3eae1f3d58c3cc3caec00dc91c83b394c0f127e1032d531e226845",
    },
}
# Labelled images, by reader or MedMNIST name.
CASES = {
    "aptos": 3662,
    "bloodmnist": 17092,
    "dermamnist": 10015,
    "eyepacs": 35126,
    "fairvlmed": 10000,
    "fitzpatrick17k": 16577,
    "isic2019": 25331,
    "milk10k": 5240,  # of each type
    "odir5k": 6392,
    "rsna": 26684,
}
SEPARATE_TEST_SET = ("eyepacs", "isic2019")  # which their counts leave out
EXTRA_TEST_CASES = {"eyepacs": 53576}  # read only with `official_split`


def compare(reader: str, folder: Folder, images: int) -> list[str]:
    """Sentences on whether a copy with so many images is the official data set."""
    if reader not in CASES:
        return []
    kind = "training" if reader in SEPARATE_TEST_SET else "labelled"
    remarks = [f"This copy has {images:,} {kind} images, and the official set has {CASES[reader]:,}."]
    for name, checksum in SHA256.get(reader, {}).items():
        if file := folder.find(name):
            remarks.append(
                f"{name} {'matches' if folder.checksum(file) == checksum else 'differs from'} the official file."
            )
    if reader not in SHA256 and not reader.endswith("mnist"):  # that reader compares its own MD5
        remarks.append("No official checksum is known for this data set.")
    return remarks
