"""The names that papers print for the kit's keys. Any other key is printed as it stands."""

DISPLAY_NAMES = {
    # Methods
    **{"finetune": "Finetune", "pnn": "PNN", "si": "SI", "agem": "A-GEM", "gss": "GSS", "der": "DER"},
    **{"rehearsal": "Rehearsal", "average": "Weight averaging", "lump": "LUMP", "cassle": "CaSSLe", "c2asr": "C²ASR"},
    **{"pfr": "PFR", "pnr": "PNR", "osiris": "Osiris", "edsr": "EDSR", "cromo": "CroMo-Mixup"},
    **{"er": "ER", "derpp": "DER++", "ctn": "CTN", "dualnet": "DualNet"},
    **{"multitask": "Multitask", "offline": "Offline", "recalibration": "BatchNorm recalibration"},
    # Objectives
    **{"simsiam": "SimSiam", "byol": "BYOL", "moco": "MoCo", "simclr": "SimCLR", "barlow": "Barlow Twins"},
    **{"vicreg": "VICReg"},
    # Datasets
    **{"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "tinyimagenet": "Tiny ImageNet", "svhn": "SVHN"},
    **{"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "miniimagenet": "miniImageNet", "core50": "CORe50"},
}
