//! The devices on a node's PCI bus, and their drivers.

use crate::Host;

impl Host {
    /// The sysfs folder of a PCI device, such as `sys/devices/pci0000:1b/0000:1b:00.0`.
    pub fn pci_dir(address: &str) -> String {
        let bus = address.rsplit_once(':').expect("a PCI address").0;
        format!("sys/devices/pci{bus}/{address}")
    }

    /// Puts a device on the PCI bus, bound to no driver.
    pub fn add_pci_device(&self, address: &str, vendor: u16, device: u16, class: u32) -> &Self {
        let dir = Self::pci_dir(address);
        for (name, value) in [
            ("vendor", format!("{vendor:#06x}").as_str()),
            ("device", &format!("{device:#06x}")),
            ("class", &format!("{class:#08x}")),
            ("revision", "0xa1"),
            ("numa_node", "0"),
            ("current_link_width", "16"),
            ("max_link_width", "16"),
            ("current_link_speed", "32.0 GT/s PCIe"),
            ("max_link_speed", "32.0 GT/s PCIe"),
            ("power/runtime_status", "active"),
        ] {
            self.write(&format!("{dir}/{name}"), format!("{value}\n"));
        }
        let target = dir.replacen("sys", "../../..", 1);
        self.symlink(&format!("sys/bus/pci/devices/{address}"), &target)
    }

    /// Takes a device off the PCI bus.
    pub fn remove_pci_device(&self, address: &str) -> &Self {
        self.remove(&format!("sys/bus/pci/devices/{address}"));
        self.unbind(address).remove(&Self::pci_dir(address))
    }

    /// Binds a device to a driver, such as `vfio-pci`.
    pub fn bind(&self, address: &str, driver: &str) -> &Self {
        if self.driver_of(address).is_some_and(|bound| bound != driver) {
            self.unbind(address);
        }
        let (dir, drivers) = (Self::pci_dir(address), "bus/pci/drivers");
        let back = dir.replacen("sys", "../../../..", 1);
        self.symlink(&format!("sys/{drivers}/{driver}/{address}"), &back);
        let target = format!("../../../{drivers}/{driver}");
        self.symlink(&format!("{dir}/driver"), &target)
    }

    /// Leaves a device with no driver.
    pub fn unbind(&self, address: &str) -> &Self {
        if let Some(driver) = self.driver_of(address) {
            self.remove(&format!("sys/bus/pci/drivers/{driver}/{address}"));
        }
        self.remove(&format!("{}/driver", Self::pci_dir(address)))
    }

    pub(crate) fn driver_of(&self, address: &str) -> Option<String> {
        let link = self.path(&Self::pci_dir(address)).join("driver");
        Some(link.read_link().ok()?.file_name()?.to_str()?.to_owned())
    }
}
